"""Which column of a user's file plays which role."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

LETTERS = "ABCDEFGHIJ"
USUAL_NAMES = {
    "id": ("id", "question_id", "unique_id", "qid", "uid", "idx"),
    "prompt": ("prompt", "messages", "question", "problem", "input", "query", "instruction"),
    "gold": (
        "gold",
        "answer",
        "target",
        "label",
        "expected",
        "expected_answer",
        "gold_answer",
        "correct_answer",
        "ground_truth",
        "reference",
        "solution",
    ),
    "subject": ("subject", "category", "topic"),
    "choices": ("choices", "options"),
    "task": ("task",),
    "instruction": ("instruction",),
    "input": ("input",),
    **{letter: (letter.lower(), f"option_{letter.lower()}", f"choice_{letter.lower()}") for letter in LETTERS},
}


def normal_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Columns:
    """Names given by the user. Where one is None, the usual names are tried."""

    id: str | None = None
    prompt: str | None = None
    gold: str | None = None

    def find(self, names: Iterable[str], role: str) -> str | None:
        present = {normal_name(name): name for name in names}
        given = getattr(self, role, None)
        wanted = [normal_name(given)] if given else USUAL_NAMES[role]
        return next((present[name] for name in wanted if name in present), None)
