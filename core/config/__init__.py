"""The home, and the one loader for the files in it that people edit."""
