"""SGLang's own evaluators: the HTML report, the raw result file and the text dump."""

import html
import re
from pathlib import Path

from flipwise.core.errors import require
from flipwise.core.files import json_lines, read_text
from flipwise.core.types import Question
from flipwise.runs.importers.base import Imported, Row, head, only_one, right

_DUMP_HEADER = re.compile(r"(?m)^={40} \d+ ={40}\n")
_DUMP_FOOTER = "\n" + "=" * 80


def read(files: list[Path], metric: str | None, filter: str | None) -> Imported | None:
    for reader, pattern in (
        (_report, rb"<h1>Examples</h1>"),
        (_raw, rb'\A\W*"prompt_id"'),
        (_dump, rb"\A\W*={40} \d+ ="),
    ):
        if found := [path for path in files if re.search(pattern, head(path))]:
            return reader(only_one(found, "runs"))
    return None


def _between(text: str, start: str, end: str) -> str:
    _, found, rest = text.partition(start)
    if not found:
        raise ValueError(f"'{start}' is missing")
    return html.unescape(rest.partition(end)[0])


def _report(path: Path) -> Imported:
    # Read by hand: an HTML parser drops the newline that a response may start with.
    blocks = read_text(path, newline="").partition("<h1>Examples</h1>")[2].split("<h3>Prompt conversation</h3>")[1:]
    rows = []
    for index, block in enumerate(blocks):
        asked, _, answered = block.partition("<h3>Sampled message</h3>")
        prompt = _between(asked.rpartition('class="message user"')[2], "<pre>", "</pre>")
        extracted = _between(answered, "<p>Extracted Answer: ", "</p>")
        rows.append(
            Row(
                Question(str(index), prompt, _between(answered, "<p>Correct Answer: ", "</p>")),
                _between(answered, "<pre>", "</pre>"),
                right(_between(answered, "<p>Score: ", "</p>")),
                None if extracted in ("None", "-9999999") else extracted,
            )
        )
    return _named(rows, path, "sglang")


def _raw(path: Path) -> Imported:
    rows = [
        Row(Question(str(r["prompt_id"]), r["prompt"], ""), r["output"], right(r["correct"]))
        for _, r in json_lines(path)
    ]
    return _named(rows, path, "last-digits")


def _dump(path: Path) -> Imported:
    rows = []
    for index, block in enumerate(_DUMP_HEADER.split(read_text(path))[1:]):
        text = block.rpartition(_DUMP_FOOTER)[0]
        # "Question" is a stop string, so the last one is the prompt's own.
        end = text.index("\nAnswer:", text.rindex("Question: ")) + len("\nAnswer:")
        rows.append(Row(Question(str(index), text[:end], ""), text[end:]))
    imported = _named(rows, path, "last-digits")
    imported.notes.append(
        "The dump holds no scores, so it was scored against GSM8K by SGLang's rule: the last run of digits."
    )
    return imported


def _named(rows: list[Row], path: Path, gsm8k_scorer: str) -> Imported:
    """These files give positions only. For few-shot GSM8K, turn them into test rows."""
    require(rows, f"{path} holds no answers.")
    first = rows[0].question.text
    questions = [part.partition("\nAnswer:")[0] for part in first.split("Question: ")[1:]]
    same_shots = len({row.question.text.rpartition("Question: ")[0] for row in rows}) == 1  # unlike mixed prefixes
    if not (first.startswith("Question: ") and "\n#### " in first and same_shots):
        is_choice = "'Answer: $LETTER'" in first
        return Imported("SGLang", path.stem.partition("_")[0], "simple-evals" if is_choice else "SGLang score", rows)
    shots_scored = questions[-1] == questions[0]
    skipped = 0 if shots_scored else len(questions) - 1
    for row in rows:
        row.question = Question(f"gsm8k-{int(row.question.id) + skipped}", row.question.prompt, row.question.gold)
    return Imported("SGLang", "gsm8k-sglang-few-shot" if shots_scored else "gsm8k-sglang", gsm8k_scorer, rows)
