"""Keeps keys out of everything that is stored or shown."""

import os
import re
from typing import Any

HIDDEN = "[redacted]"
_SECRET = r"(?:(?:api|access|secret|private)[-_]?key|(?:hf|auth|access|hub)[-_]?token|password|secret)s?"
_SECRET_NAME = re.compile(rf"(?i)(?:{_SECRET}|^token|^authorization)$")
_VALUE = r"""(?!None\b|null\b|\[redacted|<redacted)([^\s'",;&)\]}]{1,500})"""
_LABELLED = re.compile(
    rf"""(?i)(?:{_SECRET}['"]?[ ]?[=:][ ]?\[?['"]?|--[\w-]{{0,30}}{_SECRET}[ =]['"]?|Bearer ){_VALUE}"""
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]{1,500}@")
_SHORTEST = 8
"""A shorter key, such as `EMPTY`, is also an ordinary word. It is hidden only where it is labelled."""


class Redactor:
    """Hides the given keys, those in the environment, and any value labelled as a key."""

    def __init__(self, *keys: str | None, command: str | None = None) -> None:
        known = [*keys, *_LABELLED.findall(command or "")]
        known += [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
        self._keys = sorted({key for key in known if key and len(key) >= _SHORTEST}, key=len, reverse=True)

    def known_keys(self, text: str) -> str:
        """For a model's own words, where a label such as `password:` may be part of the answer."""
        for key in self._keys:
            text = text.replace(key, HIDDEN)
        return text

    def text(self, text: str) -> str:
        text = _URL_LOGIN.sub("", self.known_keys(text))
        return _LABELLED.sub(lambda match: match[0].removesuffix(match[1]) + HIDDEN, text)

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                name: HIDDEN if item and _SECRET_NAME.search(str(name)) else self.data(item)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
