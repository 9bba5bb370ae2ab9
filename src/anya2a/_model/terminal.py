"""What an agent wrote must never act as a command to a terminal."""

import re

# Control characters but tab and newline, and the marks that reorder text.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def safe(text: str) -> str:
    return UNSAFE.sub(lambda match: "" if match[0] == "\r" else "\ufffd", text)
