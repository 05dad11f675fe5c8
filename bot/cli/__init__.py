"""The `purrcat` command."""
