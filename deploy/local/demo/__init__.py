"""`make demo`: scenes that show what Lockstep does, and check each claim as they go."""
