"""GSM8K (Cobbe et al. 2021), zero-shot and as four evaluators ask it."""

import random
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from flipwise.core.errors import require
from flipwise.core.types import Question, Settings
from flipwise.tasks.datasets import load_rows
from flipwise.tasks.task import Task

SHOTS = 5
_STOP = ("Question", "Assistant:", "<|separator|>")


class Row(Struct):
    question: str
    answer: str


def _rows(data: Path | None, split: str = "test") -> list[Row]:
    return load_rows("gsm8k", split, data, Row)


def _few_shot(index: int, row: Row, shots: Sequence[Row]) -> Question:
    solved = "".join(f"Question: {shot.question}\nAnswer: {shot.answer}\n\n" for shot in shots)
    return Question(f"gsm8k-{index}", f"{solved}Question: {row.question}\nAnswer:", row.answer)


def _zero_shot(data: Path | None) -> list[Question]:
    return [Question(f"gsm8k-{index}", row.question, row.answer) for index, row in enumerate(_rows(data))]


def _shots_from_test(data: Path | None) -> list[Question]:
    rows = _rows(data)
    return [_few_shot(index, row, rows[:SHOTS]) for index, row in enumerate(rows)]


def _shots_from_train(data: Path | None) -> list[Question]:
    shots = _rows(data, "train")[:SHOTS]
    return [_few_shot(index, row, shots) for index, row in enumerate(_rows(data))]


def _drawn_shots(data: Path | None) -> list[Question]:
    train, draw = _rows(data, "train"), random.Random(1234)
    require(len(train) >= SHOTS, f"GSM8K's train split needs at least {SHOTS} rows. Check --data.")
    return [_few_shot(index, row, draw.sample(train, SHOTS)) for index, row in enumerate(_rows(data))]


gsm8k = Task("gsm8k", _zero_shot, "number", description="1,319 word problems, zero-shot chat")
sglang = Task(
    "gsm8k-sglang",
    lambda data: _shots_from_test(data)[SHOTS:],
    "sglang",
    Settings("completion", 512, stop=_STOP),
    "####",
    "SGLang's GSM8KEval: 1,314 questions after the 5 shots",
)
sglang_few_shot = Task(
    "gsm8k-sglang-few-shot",
    _shots_from_test,
    "last-digits",
    Settings("completion", 512, stop=_STOP),
    "####",
    "SGLang's few_shot_gsm8k: the shots are scored too",
)
vllm = Task(
    "gsm8k-vllm",
    _shots_from_train,
    "last-digits",
    Settings("completion", 256, stop=_STOP, seed=42),
    "####",
    "vLLM's CI test: 5 shots from the train split",
)
lm_eval = Task(
    "gsm8k-lm-eval",
    _drawn_shots,
    "lm-eval-strict",
    Settings("completion", 256, stop=("Question:", "</s>", "<|im_end|>"), seed=1234),
    "####",
    "lm-evaluation-harness: 5 drawn shots, strict match",
)
