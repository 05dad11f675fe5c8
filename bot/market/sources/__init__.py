"""Where installs come from: addresses, archives, git repositories and the markets."""
