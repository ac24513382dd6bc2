"""Keeps keys out of everything that is stored or shown."""

import os
import re
from typing import Any

HIDDEN = "[redacted]"
_SECRET = r"(?:(?:api|access|secret|private)[-_]?key|(?:hf|auth|access|hub)[-_]?token|password|secret)s?"
_SECRET_NAME = re.compile(rf"(?i)(?:{_SECRET}|^token|^authorization)$")
_VALUE = r"""(?:\[redacted\]|(?!None\b|null\b|<redacted)[^\s'",;&)\]}]{1,500})"""
_LABELLED = re.compile(
    "(?i)"
    # A flag may take several keys, apart by spaces or commas. So may a list in a log.
    rf"""(?:--[\w-]{{0,30}}{_SECRET}|(?<!\S)-hft)[ =]['"]?({_VALUE}(?:['"]?[ ,]['"]?(?=[\w-]{{8}})(?!-){_VALUE})*)"""
    rf"""|{_SECRET}['"]?[ ]?[=:][ ]?\[(?!redacted)['"]?({_VALUE}(?:['"]?, ?['"]?{_VALUE})*)"""
    rf"""|(?:{_SECRET}['"]?[ ]?[=:][ ]?['"]?|Bearer |Authorization: Basic |[?&](?:key|token)=)({_VALUE})"""
    r"""|(?:(?<=://)|(?<=--engine[ =])'?|(?<=--floor[ =])'?)([^/\s@']{1,500})(?=@)"""
)
_SHORTEST = 8
"""A shorter key, such as `EMPTY`, is also an ordinary word. It is hidden only where it is labelled."""


class Redactor:
    """Hides the given keys, those in the environment, and any value labelled as a key."""

    def __init__(self, *keys: str | None, command: str | None = None) -> None:
        labelled = " ".join(map("".join, _LABELLED.findall(command or "")))
        known = [*keys, *re.findall(_VALUE, labelled)]
        known += [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
        self._keys = sorted({key for key in known if key and len(key) >= _SHORTEST}, key=len, reverse=True)

    def known_keys(self, text: str) -> str:
        """For a model's own words, where a label such as `password:` may be part of the answer."""
        for key in self._keys:
            text = text.replace(key, HIDDEN)
        return text

    def text(self, text: str) -> str:
        text = self.known_keys(text)
        return _LABELLED.sub(lambda match: match[0].removesuffix(match[match.lastindex or 0]) + HIDDEN, text)

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                name: HIDDEN if item and _SECRET_NAME.search(str(name)) else self.data(item)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
