"""Numbers and small phrases, written one way everywhere."""

import shlex
from collections.abc import Mapping, Sequence

from flipwise.core.types import EngineInfo
from flipwise.report.blocks import Block, Remark


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def signed(share: float) -> str:
    """In points."""
    return f"{round(share * 100, 1) + 0.0:+.1f}"


def points(share: float) -> str:
    size = f"{abs(share) * 100:.1f}".removesuffix(".0")
    return f"{size} point" if size == "1" else f"{size} points"


def many(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"


def amount(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def short(text: object, length: int = 24) -> str:
    text = "–" if text is None or text == "" else str(text)
    return text if len(text) <= length else text[: length - 1] + "…"


def command(*words: str) -> str:
    return shlex.join(["flipwise", *words])


def engine_line(engines: Sequence[EngineInfo]) -> str:
    if not engines:
        return "not recorded"
    first = engines[0]
    if first.kind == "imported":
        return first.model
    replicas = f", {len(engines)} replicas" if len(engines) > 1 else ""
    return f"{first.model} on {first.kind} {first.version or ''}".strip() + replicas


def failure_remarks(failures: Mapping[str, int], consequence: str) -> list[Block]:
    if not failures:
        return []
    reasons = "; ".join(f"{count:,} × {short(reason, 200)}" for reason, count in list(failures.items())[:3])
    return [Remark(f"{many(sum(failures.values()), 'request')} failed{consequence}: {reasons}")]


def timeout_remarks(timeouts: int) -> list[Block]:
    text = (
        f"{many(timeouts, 'attempt')} timed out. A retry that ends well can hide a slow loop; "
        "consider a longer --timeout."
    )
    return [Remark(text)] if timeouts else []
