"""The audit that some organisations have: what it finds in a message, whatever its disguise."""

import html
import re
import unicodedata

from tests.fakes.feishu.cards import Refusal

KINDS = {
    "EMAIL_ADDRESS": r"[\w.+-]+@[\w-]+(\.[\w-]+)*\.[a-zA-Z]{2,}",
    "PHONE_NUMBER": r"\b(1[3-9]\d[ -]?\d{4}[ -]?\d{4}|[48]00-?\d{3}-?\d{4}|95\d{3})\b",
    "ID_CARD_NUMBER": r"\b\d{17}[\dX]\b",
}


def audit(*texts):
    """Raises the refusal for the first kind that it finds."""
    seen = unicodedata.normalize("NFKC", html.unescape("\n".join(texts))).replace("\u200b", "")
    for kind, pattern in KINDS.items():
        if re.search(pattern, seen, re.ASCII):
            found = f"The messages do NOT pass the audit, ext=contain sensitive data: {kind}"
            raise Refusal(230028, found)
