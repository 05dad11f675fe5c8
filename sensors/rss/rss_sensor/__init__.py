"""The feed sensor's code, which `rss.py` starts."""
