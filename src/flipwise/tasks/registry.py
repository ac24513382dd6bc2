"""Turns what the user named into a task with its questions loaded."""

from dataclasses import dataclass, replace
from pathlib import Path

from flipwise.core.errors import InputError, require
from flipwise.core.lazy import load
from flipwise.core.types import Question
from flipwise.tasks.columns import Columns
from flipwise.tasks.question_files import QuestionFile, questions_from
from flipwise.tasks.scorers.base import Scorer
from flipwise.tasks.scorers.registry import ScorerLike, get_scorer, scorer_for
from flipwise.tasks.tables import read_table
from flipwise.tasks.task import Selection, Task, check_golds
from flipwise.tasks.user_code import is_reference, load_reference

TASKS = {
    "gsm8k": "gsm8k:gsm8k",
    "mmlu": "mmlu:mmlu",
    "math500": "math500:math500",
    "smoke": "smoke:smoke",
    "gsm8k-sglang": "gsm8k:sglang",
    "gsm8k-sglang-few-shot": "gsm8k:sglang_few_shot",
    "gsm8k-vllm": "gsm8k:vllm",
    "gsm8k-lm-eval": "gsm8k:lm_eval",
    "mmlu-sglang": "mmlu:sglang",
    "mmlu-lm-eval": "mmlu:lm_eval",
}


@dataclass(frozen=True)
class LoadedTask:
    task: Task
    questions: list[Question]
    scorer: Scorer


def built_in(name: str) -> Task:
    require(name in TASKS, f"There is no task or file '{name}'. The built-in tasks are {', '.join(TASKS)}.")
    task: Task = load(f"tasks.{TASKS[name]}")
    return task


def list_tasks() -> list[Task]:
    """The built-in tasks."""
    return [built_in(name) for name in TASKS]


def load_task(
    spec: str | Path | Task,
    selection: Selection,
    data: str | Path | None = None,
    scorer: ScorerLike | None = None,
    columns: Columns | None = None,
) -> LoadedTask:
    task = _find(spec)
    if callable(task.questions):
        found = QuestionFile(list(task.questions(Path(data) if data else None)))
        require(len({q.id for q in found.questions}) == len(found.questions), f"{task.name} repeats a question id.")
    elif isinstance(task.questions, str | Path):
        found = questions_from(read_table(Path(task.questions), columns), task.name, columns)
    else:
        rows = ((f"{task.name}, question {number}", row) for number, row in enumerate(task.questions, 1))
        found = questions_from(rows, task.name, columns)
    # A user's own column of that name may hold anything, but what looks like a built-in task is meant as one.
    if task.scorer is None and any(name.startswith(tuple(TASKS)) for name in found.tasks):
        named, *others = sorted(found.tasks)
        require(not others, f"{task.name} mixes the tasks {', '.join([named, *others][:5])}. Make one file for each.")
        task = replace(built_in(named), questions=found.questions, limit=task.limit)

    questions = selection.apply(task, found.questions)
    require(questions, f"{task.name} has no questions.")
    chosen = scorer or task.scorer
    judge = get_scorer(chosen) if chosen else scorer_for(found.questions)
    if scorer or found.places:
        check_golds(questions, judge, found.places)
    return LoadedTask(task, questions, judge)


def _find(spec: str | Path | Task) -> Task:
    if isinstance(spec, Task):
        return spec
    if is_reference(str(spec)):
        task = load_reference(str(spec))
        if not isinstance(task, Task):
            raise InputError(f"{spec} is a {type(task).__name__}, not a flipwise.Task.")
        return task
    if spec not in TASKS and Path(spec).exists():
        return Task(Path(spec).name, Path(spec))
    return built_in(str(spec))
