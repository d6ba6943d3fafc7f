"""Keeps credentials out of all that is printed, logged or stored."""

import os
import re

_USER_INFO = re.compile(r"(?<=://)[^\s]*@")
_QUERY = re.compile(r"(?i)\b([\w-]*(?:password|secret|token|signature|credential))=[^\s&'\"]+")
_SECRET_NAME = re.compile(r"(?i)password|secret|token$|_key$|_key_id$")
_SHORTEST = 6  # a shorter value, such as `true`, would blot out ordinary words


def redact(text: str) -> str:
    """`text` without the user and password of any address, or any secret of the environment."""
    text = _QUERY.sub(r"\1=***", _USER_INFO.sub("", text))
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST and _SECRET_NAME.search(name):
            text = text.replace(value, "***")
    return text
