"""A task is questions, a scorer and request settings."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flipwise.core.errors import InputError, require, require_at_least
from flipwise.core.types import Question, Settings
from flipwise.tasks.scorers.base import Scorer
from flipwise.tasks.scorers.registry import ScorerLike

Loader = Callable[[Path | None], Sequence[Question]]
"""Makes the questions, given the user's `--data` path, if any."""


@dataclass(frozen=True)
class Task:
    name: str
    questions: Sequence[Question | Mapping[str, Any]] | str | Path | Loader
    """Questions, rows with a `prompt` and a `gold`, or the path of a file of them."""
    scorer: ScorerLike | None = None
    """By default, chosen to suit the gold answers."""
    settings: Settings = field(default_factory=Settings)
    marker: str | None = None
    """Text that a well-formed answer holds, such as `####`."""
    description: str = ""
    limit: Callable[[Sequence[Question], int], Sequence[Question]] = lambda questions, count: questions[:count]
    """What `--limit` takes."""


@dataclass(frozen=True)
class Selection:
    """Which of a task's questions to ask."""

    limit: int | None = None
    sample: int | None = None
    seed: int = 0
    subjects: Sequence[str] = ()

    def apply(self, task: Task, questions: Sequence[Question]) -> list[Question]:
        require_at_least(1, limit=self.limit, sample=self.sample)
        require(self.limit is None or self.sample is None, "Give --limit or --sample, not both.")
        if self.subjects:
            known = sorted({question.subject for question in questions if question.subject})
            for subject in self.subjects:
                require(
                    subject in known, f"{task.name} has no subject '{subject}'. It has: {', '.join(known) or 'none'}."
                )
            questions = [question for question in questions if question.subject in self.subjects]
        if self.sample is not None:
            require(
                self.sample <= len(questions),
                f"--sample {self.sample} is more than the {len(questions):,} questions of {task.name}.",
            )
            return random.Random(self.seed).sample(list(questions), self.sample)
        return list(questions if self.limit is None else task.limit(questions, self.limit))


def check_golds(questions: Sequence[Question], scorer: Scorer, places: Mapping[str, str]) -> None:
    for question in questions:
        if not scorer.reads_gold(question.gold):
            raise InputError(
                f"{places.get(question.id, f'Question {question.id}')}: the '{scorer.name}' scorer cannot read the "
                f"gold answer {question.gold[-60:]!r}. Correct it, or choose another --scorer, such as exact."
            )
