"""What every importer hands over."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flipwise.core.errors import InputError, require
from flipwise.core.trace import Trace
from flipwise.core.types import Prompt, Question, Settings

_DEPTH = 5
_MOST_FILES = 20_000


@dataclass(slots=True)
class Row:
    question: Question
    text: str | None
    """None if the request failed."""
    correct: bool | None = None
    extracted: str | None = ""
    """None if the evaluator found no answer, and empty if it does not say what it found."""
    finish_reason: str | None = None
    pass_: int = 0
    position: int | None = None
    reasoning: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    trace: Trace | None = None
    error: str | None = None
    timeouts: int = 0


@dataclass
class Imported:
    source: str
    task: str
    scorer: str | None
    """The name of the rule behind `Row.correct`: a built-in scorer's, if the two are the same."""
    rows: list[Row]
    model: str | None = None
    source_settings: dict[str, Any] = field(default_factory=dict)
    settings: Settings | None = None
    sequential: bool = False
    metric: str | None = None
    """Chosen at the first scored row, and kept for all."""
    scores_gaps: bool = False
    """Rows without a score are meant to get one, and are not the evaluator's failures."""
    vocabulary: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def files_in(path: Path) -> list[Path]:
    """The file itself, or the files a few levels below a folder."""
    found, level = [], [path]
    for _ in range(_DEPTH + 1):
        found += [entry for entry in level if entry.is_file()]
        level = [entry for folder in level if folder.is_dir() for entry in sorted(folder.glob("[!.]*"))]
        require(len(level) <= _MOST_FILES, f"{path} holds over {_MOST_FILES:,} files. Name the folder of one run.")
    return found


def head(path: Path, size: int = 65536) -> bytes:
    """Enough of a file to recognise it, whichever UTF it is in."""
    with path.open("rb") as file:
        return file.read(size).replace(b"\0", b"")


def only_one(runs: Iterable[Any], what: str) -> Any:
    distinct = sorted(set(runs))
    if len(distinct) > 1:
        raise InputError(
            f"This path holds {len(distinct)} {what}: {', '.join(map(str, distinct[:6]))}. Name one of them."
        )
    return distinct[0]


def choose(available: Collection[str], wanted: str | None, usual: Iterable[str], option: str, notes: list[str]) -> str:
    """Which of several metrics or filters to take."""
    require(available, f"These results hold no {option}. Score them with --scorer.")
    require(
        wanted is None or wanted in available, f"There is no {option} '{wanted}'. Choose from: {', '.join(available)}."
    )
    taken = wanted or next((name for name in usual if name in available), next(iter(available)))
    others = ", ".join(name for name in available if name != taken)
    note = f"Took the {option} '{taken}'; --{option} can choose {others}."
    if others and note not in notes:
        notes.append(note)
    return taken


def right(score: Any) -> bool | None:
    """Partial credit counts as wrong. None for what is no score from 0 to 1, such as NaN."""
    if isinstance(score, str):
        if score.lower() in ("c", "yes", "true", "i", "n", "p", "no", "false"):
            return score.lower() in ("c", "yes", "true")
        score = float(score)
    return score == 1 if isinstance(score, int | float) and 0 <= score <= 1 else None


def content_text(content: Any, kind: str = "text") -> str:
    """A message's content is a string, or a list of typed parts."""
    if isinstance(content, list):
        return "\n".join(part.get(kind) or "" for part in content if part.get("type") == kind)
    return (content or "") if kind == "text" else ""


def prompt_from(messages: list[dict[str, Any]]) -> Prompt:
    """What was sent: the messages before the model's own."""
    turns = []
    for message in messages:
        if message.get("source") == "generate":
            break
        turns.append({"role": message["role"], "content": content_text(message["content"])})
    while len(turns) > 1 and turns[-1]["role"] == "assistant":
        turns.pop()
    return str(turns[0]["content"]) if len(turns) == 1 else turns


def gold_text(target: Any) -> str:
    return " | ".join(map(str, target)) if isinstance(target, list) else "" if target is None else str(target)


def model_output(row: Row, output: dict[str, Any] | None) -> None:
    """Fill in a row from Inspect's `ModelOutput`, which EvalScope shares."""
    output = output or {}
    usage = output.get("usage") or {}
    row.prompt_tokens, row.completion_tokens = usage.get("input_tokens"), usage.get("output_tokens")
    if choices := output.get("choices"):
        content = choices[0]["message"]["content"]
        row.text, row.reasoning = content_text(content), content_text(content, "reasoning") or None
        row.finish_reason = choices[0].get("stop_reason")
    if row.finish_reason == "model_length" and not row.completion_tokens:  # the text is the server's refusal
        row.text, row.error = None, row.text
    if output.get("error"):
        row.text, row.error = None, str(output["error"])
