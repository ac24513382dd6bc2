"""`math`: the final expression equals the gold one, by math-verify."""

import logging
import re
import threading
from functools import lru_cache
from typing import Any

from flipwise.core.errors import missing_extra
from flipwise.core.types import Question
from flipwise.tasks.scorers.base import Judgement, Scorer, final_answer, last_box
from flipwise.tasks.scorers.exact import announced

try:
    import math_verify
except ImportError as error:
    raise missing_extra("The math scorer", "math") from error

logging.getLogger("math_verify").setLevel(logging.ERROR)

_FORMULA = re.compile(r"\$\$?([^$]{1,300})\$|\\\((.{1,300}?)\\\)|\\\[([\s\S]{1,300}?)\\\]")
_NUMBER = re.compile(r"-?\d[\d,]*(?:[./]\d+)?")
_SPACING = re.compile(r"\\(?:left|right|[,!; $])|\s|(?<=\\)[dt](?=frac)")
_TOWER = re.compile(r"\^[^^+=,]{0,12}\^[^^+=,]{0,12}\^|\^\{?\d{5}|\d{5}!")
"""Numbers too large to evaluate."""
_LONGEST = 300
_SECONDS = 5


def _formulas(text: str) -> list[str]:
    return ["".join(groups) for groups in _FORMULA.findall(text.replace("\\$", ""))]


def _stated(text: str) -> str | None:
    """A box outranks words, which often go on to comment on it."""
    if box := last_box(text):
        return box[1]
    clause = announced(text)
    if clause is None:
        return None
    if len(formulas := _formulas(clause)) == 1:
        return formulas[0]
    return clause.partition(". ")[0].replace("$", "").strip(" .*")


def _implied(text: str) -> str | None:
    line = text.strip().rpartition("\n")[2]
    if formulas := _formulas(line) or _formulas(text if line.strip() in ("$$", "\\]") else ""):
        return formulas[-1].rpartition("=")[2].strip(" .\n")
    if not re.search("[A-Za-z]{2,} ", line):
        return line.rpartition("=")[2].strip(" .*") or None
    return numbers[-1] if (numbers := _NUMBER.findall(line)) else None


def _time_limit() -> int | None:
    # math-verify's limit is a signal, which only the main thread can take.
    return _SECONDS if threading.current_thread() is threading.main_thread() else None


@lru_cache(maxsize=4096)
def _parse(expression: str) -> Any:
    return math_verify.parse(f"\\boxed{{{expression}}}", parsing_timeout=_time_limit())


def _judge(text: str, question: Question, truncated: bool) -> Judgement:
    found = final_answer(text, truncated, _stated, _implied)
    if found is None:
        return None, False
    gold = box[1] if (box := last_box(question.gold)) else question.gold.rpartition("####")[2].strip("$ \n")
    said, gold = (re.sub(r"^0+(?=\d)|\\\$", "", side) for side in (found, gold))
    if _SPACING.sub("", said) == _SPACING.sub("", gold):
        return found, True
    if len(said) > _LONGEST or _TOWER.search(said):
        return found, False
    return found, bool(math_verify.verify(_parse(gold), _parse(said), timeout_seconds=_time_limit()))


math = Scorer("math", _judge)
