"""MMLU (Hendrycks et al. 2021), zero-shot and as two evaluators ask it."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from flipwise.core.types import Question, Settings
from flipwise.tasks.datasets import load_rows
from flipwise.tasks.task import Loader, Task

LETTERS = "ABCD"
# fmt: off
_PANDAS_MISSING = {
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>", "N/A",
    "NA", "NULL", "NaN", "None", "n/a", "nan", "null",
}
# fmt: on


class Row(Struct):
    question: str
    subject: str
    choices: tuple[str, str, str, str]
    answer: Annotated[int, Meta(ge=0, le=3)]


def _loader(prompt: Callable[[Row], str]) -> Loader:
    def load(data: Path | None) -> list[Question]:
        rows = enumerate(load_rows("mmlu", "test", data, Row))
        return [Question(f"mmlu-{index}", prompt(row), LETTERS[row.answer], row.subject) for index, row in rows]

    return load


def _options(choices: Sequence[str], mark: str) -> str:
    return "\n".join(f"{letter}{mark} {choice}" for letter, choice in zip(LETTERS, choices, strict=True))


def _zero_shot(row: Row) -> str:
    return (
        f"{row.question.strip()}\n\n{_options(row.choices, '.')}\n\n"
        'Choose one option. End your reply with "Answer: " and its letter.'
    )


def _simple_evals(row: Row) -> str:
    # The evaluator reads its CSV with pandas, which turns a choice such as "None" into nan.
    choices = ["nan" if choice in _PANDAS_MISSING else choice for choice in row.choices]
    return (
        "Answer the following multiple choice question. The last line of your response should be of the "
        "following format: 'Answer: $LETTER' (without quotes) where LETTER is one of ABCD. Think step by "
        f"step before answering.\n\n{row.question}\n\n{_options(choices, ')')}"
    )


def _lm_eval(row: Row) -> str:
    return (
        f"The following are multiple choice questions (with answers) about {row.subject.replace('_', ' ')}."
        f"\n\n{row.question.strip()}\n{_options(row.choices, '.')}\nAnswer:"
    )


def _seeded_sample(questions: Sequence[Question], count: int) -> list[Question]:
    return random.Random(0).sample(list(questions), min(count, len(questions)))


def _first_of_each_subject(questions: Sequence[Question], count: int) -> list[Question]:
    seen: Counter[str | None] = Counter()
    taken = []
    for question in questions:
        seen[question.subject] += 1
        if seen[question.subject] <= count:
            taken.append(question)
    return taken


mmlu = Task("mmlu", _loader(_zero_shot), "choice", description="14,042 questions in 57 subjects, zero-shot chat")
sglang = Task(
    "mmlu-sglang",
    _loader(_simple_evals),
    "simple-evals",
    Settings(max_tokens=2048),
    "Answer:",
    "SGLang's simple-evals; --limit takes its seeded sample",
    _seeded_sample,
)
lm_eval = Task(
    "mmlu-lm-eval",
    _loader(_lm_eval),
    "choice",
    Settings("completion", 1, seed=1234, choices=tuple(f" {letter}" for letter in LETTERS)),
    description="lm-evaluation-harness: likeliest letter; --limit is per subject",
    limit=_first_of_each_subject,
)
