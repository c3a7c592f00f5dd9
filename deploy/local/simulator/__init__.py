"""Plays the kubelet, and the pods' processes, for every Node. See docs/sandbox.md."""
