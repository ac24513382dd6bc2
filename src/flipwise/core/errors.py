"""Errors whose message gives the cause and the fix, and the exit codes."""

import math
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAIL = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    UNDELIVERED = 4


class FlipwiseError(Exception):
    """Base of every error that flipwise raises on purpose."""

    exit_code = Exit.BAD_INPUT


class InputError(FlipwiseError):
    """A bad option or file, or runs that cannot be compared."""


class EngineError(FlipwiseError):
    """The engine cannot be reached, or stopped being the engine that was asked for."""

    exit_code = Exit.UNDELIVERED


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_at_least(minimum: float, **options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not minimum <= value < math.inf:
            raise InputError(f"--{name.replace('_', '-')} must be a number of at least {minimum:g}, not {value}.")


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(f"{what} needs the '{extra}' extra. In flipwise's checkout, run: pip install '.[{extra}]'")
