"""Turns the rows of a user's file into questions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.core.types import Prompt, Question
from flipwise.tasks.columns import USUAL_NAMES, Columns


@dataclass(frozen=True)
class QuestionFile:
    questions: list[Question]
    places: dict[str, str] = field(default_factory=dict)
    """Where each id stands in the file."""
    task: str | None = None


def questions_from(
    rows: Iterable[tuple[str, Question | Mapping[str, Any]]], name: str, columns: Columns | None = None
) -> QuestionFile:
    questions: list[Question] = []
    places: dict[str, str] = {}
    tasks: set[str] = set()
    for index, (place, row) in enumerate(rows):
        question = row if isinstance(row, Question) else question_from(row, place, index, columns)
        if question.id in places:
            raise InputError(f"{place} repeats the id '{question.id}' of {places[question.id]}. Make the ids unique.")
        if not isinstance(row, Question) and (task := cell(row, "task")):
            tasks.add(str(task))
        places[question.id] = place
        questions.append(question)
    require(questions, f"{name} has no questions.")
    require(len(tasks) <= 1, f"{name} mixes the tasks {', '.join(sorted(tasks))}. Make one file for each.")
    return QuestionFile(questions, places, next(iter(tasks), None))


def question_from(
    row: Mapping[str, Any], place: str, index: int, columns: Columns | None = None, needs_gold: bool = True
) -> Question:
    columns = columns or Columns()
    roles = _roles(tuple(row), columns)
    for role in ["prompt", *["gold"] * needs_gold, *["id"] * bool(columns.id)]:
        if role not in roles:
            raise InputError(
                f"{place} has no '{getattr(columns, role) or role}' column; it has: {', '.join(row)}. "
                f"Name the right one with --{role}-column."
            )
        if row[roles[role]] is None or not str(row[roles[role]]).strip():
            raise InputError(f"{place} has an empty '{roles[role]}'. Fill it in, or delete the row.")

    prompt, gold = _prompt(row[roles["prompt"]], place), row.get(roles.get("gold", ""))
    if isinstance(gold, list) and len(gold) == 1:
        gold = gold[0]
    require(
        not isinstance(gold, list | dict), f"{place}: the gold answer must be one text or number, not {gold!r:.60}."
    )
    choices = (
        row[roles["choices"]] if "choices" in roles else [row[key] for key in ascii_uppercase[:10] if row.get(key)]
    )
    if isinstance(choices, list) and len(choices) > 1 and isinstance(prompt, str):
        prompt, gold = _with_choices(prompt, gold, choices, place)
    identifier = _text(row[roles["id"]]).strip() if "id" in roles else str(index)
    require(identifier, f"{place} has an empty id. Fill it in, or delete the id column.")
    subject = _text(row[roles["subject"]]).strip() if "subject" in roles else ""
    return Question(identifier, prompt, _text(gold), subject or None)


def cell(row: Mapping[str, Any], role: str) -> Any:
    return row.get(_roles(tuple(row), Columns()).get(role, ""))


@lru_cache(maxsize=64)
def _roles(names: tuple[str, ...], columns: Columns) -> dict[str, str]:
    return {role: name for role in USUAL_NAMES if (name := columns.find(names, role))}


def _text(value: Any) -> str:
    if isinstance(value, float):
        from decimal import Decimal

        return f"{Decimal(repr(value)).normalize():f}"
    return "" if value is None else str(value)


def _prompt(value: Any, place: str) -> Prompt:
    if isinstance(value, str):
        if not value.startswith("[{"):
            return value
        try:  # chat messages in a table's cell
            return _prompt(msgspec.json.decode(value), place)
        except (msgspec.DecodeError, RecursionError, InputError):
            return value
    if (
        isinstance(value, list)
        and value
        and all(isinstance(m, dict) and {"role", "content"} <= m.keys() for m in value)
    ):
        return value
    raise InputError(f"{place}: the prompt must be text, or a list of messages with a role and a content.")


def _with_choices(prompt: str, gold: Any, choices: list[Any], place: str) -> tuple[str, str]:
    """Lists the choices under the question. The gold is a letter, an index from 0, or a choice's text."""
    letters = dict(zip(ascii_uppercase, map(str, choices), strict=False))
    if isinstance(gold, int):
        require(0 <= gold < len(letters), f"{place}: the gold answer {gold} is not an index, from 0, of its choices.")
        gold = ascii_uppercase[gold]
    elif str(gold).strip().upper() not in letters:
        gold = next((letter for letter, choice in letters.items() if choice == gold), gold)
    return f"{prompt}\n\n" + "\n".join(f"{letter}. {choice}" for letter, choice in letters.items()), gold
