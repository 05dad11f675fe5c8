"""Ids that people type."""

import secrets

ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # None that looks like another.


def short_id(length: int) -> str:
    """Make an id that is easy to type on a phone. It ends in a digit, so it is never a word."""
    letters = (secrets.choice(ID_LETTERS) for _ in range(length - 1))
    return "".join(letters) + secrets.choice(ID_LETTERS[-8:])
