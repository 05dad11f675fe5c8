"""A script: a page of unknown charset on stdin, and its codec on stdout.

It has a process of its own because the detector's models take 36 MB.
"""

import re
import sys

import chardet

_CODECS = ("utf-8", "gb18030", "big5hkscs", "cp932", "cp949", "cp1252")

if __name__ == "__main__":
    # Only the words that are not ASCII: among much markup, a little Chinese passes for Western.
    words = re.findall(rb"[A-Za-z\x80-\xff][@-~\x80-\xff]*", sys.stdin.buffer.read())
    sample = b" ".join(word for word in words if not word.isascii())
    # Cyrillic only with whole words of it: a few lone signs, such as £ or à, pass for it too.
    codecs = (*_CODECS, "cp1251") if re.search(rb"[\xc0-\xff]{3}", sample) else _CODECS
    found = chardet.detect(sample, include_encodings=codecs, max_bytes=200_000)
    sys.stdout.write(found["encoding"] or "")
