"""Shares as users write them: `0.03` or `3%`."""

from flipwise.core.errors import InputError, require

DEFAULT_MARGIN = 0.03


def parse_share(value: float | str, name: str) -> float:
    text = str(value).strip()
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise InputError(f"--{name} {text} is not a share. Write it as 0.03 or 3%.") from None
    if 1 <= share < 100 and not text.endswith("%"):
        raise InputError(f"--{name} {text} is ambiguous. Write {share:g}% or {share / 100:g}.")
    require(0 < share < 1, f"--{name} must be above 0 and below 100%, such as 0.03 or 3%; got {text}.")
    return share
