"""Finds the words for a result."""

from typing import Any

from flipwise.core.errors import EngineError, FlipwiseError
from flipwise.core.lazy import load
from flipwise.report.blocks import Block, Headline

_WORDS = {
    "Summary": "summary:summary",
    "Written": "summary:written",
    "list": "summary:tasks",
    "Comparison": "comparison:comparison",
    "GateResult": "comparison:comparison",
    "Comparisons": "candidates:comparisons",
    "Plan": "plan:plan",
    "Drift": "drift:drift",
    "Diagnosis": "diagnosis:diagnosis",
    "Bisection": "bisection:bisection",
}


def blocks_for(result: Any) -> list[Block]:
    if isinstance(result, FlipwiseError):
        return [Headline("unsure", "UNDELIVERED" if isinstance(result, EngineError) else "ERROR", str(result))]
    return list(load(f"report.words.{_WORDS[type(result).__name__]}")(result))
