"""The flags of `purrcat setup`. Imported at every start, so it imports nothing heavy."""

import argparse


def add_to(parser: argparse.ArgumentParser) -> None:
    pass
