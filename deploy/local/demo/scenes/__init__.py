"""One file a scene, played in the order of the file names.

A scene's docstring is its title and introduction, and `play(stage: Stage)` is its action.
"""
