"""The subcommands of `purrcat`. `setup` and `doctor` are packages beside this."""
