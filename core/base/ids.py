"""Ids that people type."""

import secrets

ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # None that looks like another.


def short_id(length: int) -> str:
    """Make an id that is easy to type on a phone.

    It begins with a letter and ends in a digit, so it is never a number or a word.
    """
    first, last = secrets.choice(ID_LETTERS[:-8]), secrets.choice(ID_LETTERS[-8:])
    return first + "".join(secrets.choice(ID_LETTERS) for _ in range(length - 2)) + last
