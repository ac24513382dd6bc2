"""Finds the words for a result."""

from typing import Any

from flipwise.core.lazy import load
from flipwise.report.blocks import Block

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
    return list(load(f"report.words.{_WORDS[type(result).__name__]}")(result))
