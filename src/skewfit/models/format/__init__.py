"""The model file: its container, the kinds of object that it holds, and upgrades."""
