"""Generated sums that a 135M-parameter model often gets right, in a few tokens."""

import zlib
from pathlib import Path

from flipwise.core.types import Question, Settings
from flipwise.tasks.task import Task

QUESTIONS = 200
# Without a worked turn, small models explain at length.
_EXAMPLE = [
    {"role": "system", "content": "Answer briefly."},
    {"role": "user", "content": "What is 12 + 1?"},
    {"role": "assistant", "content": "12 + 1 = 13"},
]


def _load(data: Path | None) -> list[Question]:
    sums = [(f"{a} + {b}", a + b, "addition") for a in range(11, 31) for b in range(2, 10)]
    sums += [(f"{a} - {b}", a - b, "subtraction") for a in range(10, 21) for b in range(2, 10)]
    sums += [(f"{a} * {b}", a * b, "multiplication") for a in range(2, 11) for b in range(2, 11)]
    sums.sort(key=lambda item: zlib.crc32(item[0].encode()))
    return [
        Question(f"smoke-{index}", [*_EXAMPLE, {"role": "user", "content": f"What is {text}?"}], str(gold), subject)
        for index, (text, gold, subject) in enumerate(sums[:QUESTIONS])
    ]


smoke = Task("smoke", _load, "number", Settings(max_tokens=32), description="200 generated sums; no download")
