"""An export leaves its machine, so it names none of that machine's folders or users."""

import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

_USER_TAG = "mlflow.user"
_OUTSIDE_PATH = re.compile(r"file:/|[/\\]|[A-Za-z]:[/\\]|(~[\w.-]*|\.\.)[/\\]")
_USER_IN_ADDRESS = re.compile(r"(?<=://)[^\s/]*@")


def anonymous(content: Any) -> Any:
    """JSON `content` without user names, and with each path outside the project cut to its name."""
    if isinstance(content, Mapping):
        return {anonymous(key): anonymous(v) for key, v in content.items() if key != _USER_TAG}
    if isinstance(content, list | tuple):
        return [anonymous(value) for value in content]
    if isinstance(content, str) and _OUTSIDE_PATH.match(content):
        return PureWindowsPath(content).name  # it splits at both kinds of slash
    return _USER_IN_ADDRESS.sub("", content) if isinstance(content, str) else content
