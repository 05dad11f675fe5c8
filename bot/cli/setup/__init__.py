"""The steps of set-up. A service imports `import_purrcat` from here, so this file stays empty."""
