"""The Telegram sensor's code, which `telegram.py` starts."""
