"""The Feishu sensor's code, which `feishu.py` starts."""
