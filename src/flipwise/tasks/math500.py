"""MATH-500 (Hendrycks et al. 2021; chosen by Lightman et al. 2023)."""

from pathlib import Path

from msgspec import Struct

from flipwise.core.types import Question, Settings
from flipwise.tasks.datasets import load_rows
from flipwise.tasks.task import Task

_INSTRUCTION = "Work it out step by step, and put the final answer in \\boxed{}."


class Row(Struct):
    problem: str
    answer: str
    subject: str | None = None


def _load(data: Path | None) -> list[Question]:
    return [
        Question(f"math500-{index}", f"{row.problem}\n\n{_INSTRUCTION}", row.answer, row.subject)
        for index, row in enumerate(load_rows("math500", "test", data, Row))
    ]


math500 = Task("math500", _load, "math", Settings(max_tokens=2048), "\\boxed", "500 contest problems, zero-shot chat")
