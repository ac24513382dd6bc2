"""Turns the rows of a user's file into questions."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.core.types import Prompt, Question
from flipwise.tasks.columns import LETTERS, USUAL_NAMES, Columns

_WITHOUT_COMMAS = re.compile(r"""['"]\s+['"]""")
"""How NumPy prints an array, which Python would read as one joined text."""


@dataclass(frozen=True)
class QuestionFile:
    questions: list[Question]
    places: dict[str, str] = field(default_factory=dict)
    """Where each id stands in the file."""
    tasks: Collection[str] = ()
    """The values of its `task` column."""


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
            tasks.add(str(task).strip().casefold())
        places[question.id] = place
        questions.append(question)
    require(questions, f"{name} has no questions.")
    return QuestionFile(questions, places, tasks)


def question_from(
    row: Mapping[str, Any], place: str, index: int, columns: Columns | None = None, needs_gold: bool = True
) -> Question:
    columns = columns or Columns()
    roles = _roles(tuple(row), columns)
    if "instruction" in roles and roles.get("prompt", "") == roles.get("input") and not row[roles["input"]]:
        roles = roles | {"prompt": roles["instruction"]}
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
    if isinstance(prompt, str):
        instruction = row.get(roles.get("instruction", ""))
        if not columns.prompt and roles["prompt"] == roles.get("input") and isinstance(instruction, str):
            prompt = f"{instruction}\n\n{prompt}".strip()
        if len(choices := _choices(row, roles, place)) > 1:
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


def _choices(row: Mapping[str, Any], roles: Mapping[str, str], place: str) -> dict[str, str]:
    """Each choice's text by its label in the file, from one column or from a column for each letter."""
    if "choices" not in roles:
        cells = {letter: row[roles[letter]] for letter in takewhile(roles.__contains__, LETTERS)}
        # Lower-case a and b alone are more likely the operands of a sum.
        is_choice = len(cells) > 2 or roles.get("A") != "a"
        return {letter: _text(cell) for letter, cell in cells.items() if is_choice and cell not in (None, "")}
    value: Any = row[roles["choices"]] or []
    if isinstance(value, str):  # a table's cell, as JSON or pandas writes it
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            value = ast.literal_eval(value) if not _WITHOUT_COMMAS.search(value) else value
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        value = dict(zip(map(str, value.get("label") or ascii_uppercase), value["text"], strict=False))
    if isinstance(value, list):
        value = dict(zip(ascii_uppercase, value, strict=False))
    if not isinstance(value, dict):
        raise InputError(f'{place}: the choices must be a list, such as ["yes", "no"].')
    return {str(label).upper(): _text(choice) for label, choice in value.items()}


def _with_choices(prompt: str, gold: Any, choices: dict[str, str], place: str) -> tuple[str, Any]:
    """Lists the choices under the question. The gold is a label, a choice's text, or an index from 0."""
    letters, texts, given = ascii_uppercase[: len(choices)], list(choices.values()), _text(gold).strip()
    require(len(choices) <= len(letters), f"{place} has more choices than there are letters.")
    if given.upper() in choices:
        gold = letters[list(choices).index(given.upper())]
    elif given in texts and not isinstance(gold, int):
        gold = letters[texts.index(given)]
    elif given.lstrip("-").isdecimal():
        require(
            0 <= int(given) < len(letters), f"{place}: the gold answer {given} is not an index, from 0, of its choices."
        )
        gold = letters[int(given)]
    return f"{prompt}\n\n" + "\n".join(f"{letter}. {text}" for letter, text in zip(letters, texts, strict=False)), gold
