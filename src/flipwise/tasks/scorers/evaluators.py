"""Other evaluators' scoring rules, quirks included."""

import re

from flipwise.core.types import Question
from flipwise.tasks.scorers.base import Judgement, Scorer

_NOT_A_PYTHON_INT = re.compile(r"-?0+[1-9]\d*|-?\d{4301,}")


def _last_literal(name: str, pattern: str) -> Scorer:
    """Without commas, the last match read as a Python literal: `018` is no number."""
    number = re.compile(pattern)

    def value(text: str) -> int | float | None:
        found: str = (number.findall(text.replace(",", "")) or [""])[-1]
        if not found or not found.isascii() or _NOT_A_PYTHON_INT.fullmatch(found):
            return None
        return float(found) if "." in found else int(found)

    def judge(text: str, question: Question, truncated: bool) -> Judgement:
        found = value(text)
        return (None, False) if found is None else (str(found), found == value(question.gold))

    return Scorer(name, judge, lambda gold: value(gold) is not None)


def _lm_eval(name: str, pattern: str, which: int) -> Scorer:
    number = re.compile(pattern)

    def normal(text: str) -> str:
        return re.sub(r"\.$", "", text.replace(",", "").replace("$", "").rpartition("#### ")[2]).lower()

    def judge(text: str, question: Question, truncated: bool) -> Judgement:
        found = number.findall(text)
        return (found[which], normal(found[which]) == normal(question.gold)) if found else (None, False)

    return Scorer(name, judge)


_FIRST_LETTER = re.compile(r"(?i)Answer\s*:\s*([A-D])")


def _judge_first_letter(text: str, question: Question, truncated: bool) -> Judgement:
    found = _FIRST_LETTER.search(text)
    return (found[1], found[1] == question.gold) if found else (None, False)


sglang = _last_literal("sglang", r"-?\d+\.?\d*")
last_digits = _last_literal("last-digits", r"\d+")
lm_eval_strict = _lm_eval("lm-eval-strict", r"#### (-?[0-9.,]+)", 0)
lm_eval_flexible = _lm_eval("lm-eval-flexible", r"-?[$0-9.,]{2,}|-?[0-9]+", -1)
simple_evals = Scorer("simple-evals", _judge_first_letter)
