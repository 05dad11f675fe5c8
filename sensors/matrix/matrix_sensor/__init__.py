"""The Matrix sensor's code, which `matrix.py` starts."""
