"""The audio sensor's code, which `audio.py` starts."""
