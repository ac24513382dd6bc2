"""Finds an answer that repeats itself. Works on characters, so a loop inside a word counts."""

import re

_PROBE = 12
_TRIES = 6
_WINDOW = 20_000
_DIGITS = re.compile(r"\d+")


def loops(text: str, truncated: bool) -> bool:
    text = text[-_WINDOW:]
    end = len(text)
    if not truncated:
        # Finished answers hold rules and tables, so they need a longer stretch.
        return any(_repeats(text, end * eighth // 8, times=5, span=200) for eighth in range(8, 1, -1))
    if _repeats(text, end, times=3, span=120) or _repeats(text, end, times=5, span=32):
        return True
    counting = _DIGITS.sub("0", text)  # "Step 41: check. Step 42: check."
    return _repeats(counting, len(counting) - 1, times=12, span=max(120, len(counting) // 3))


def _repeats(text: str, end: int, times: int, span: int) -> bool:
    """Whether the `span` or more characters before `end` are one unit, `times` or more times over."""
    if end < span:
        return False
    probe, before = text[end - _PROBE : end], end - 1
    for _ in range(_TRIES):
        found = text.rfind(probe, 0, before)
        period = end - _PROBE - found
        start = end - max(span, period * times)
        if found < 0 or start < 0:
            return False
        if text[start : end - period] == text[start + period : end]:
            return True
        before = found + _PROBE - 1
    return False
