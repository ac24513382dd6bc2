"""`exact`: the final answer equals the gold text, apart from case, spacing and decoration."""

import re
import unicodedata

from flipwise.core.types import Question
from flipwise.tasks.scorers.base import (
    STATEMENT,
    Judgement,
    Scorer,
    after_thinking,
    clause_after,
    final_answer,
    last_box,
    last_matches,
)

_ANNOUNCEMENT = re.compile(rf"(?i)(?<!#)####(?!#)|{STATEMENT}")
_TEXT = re.compile(r"\\text(?:bf)?\{([^{}]*)\}")


def _normal(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", _TEXT.sub(r"\1", text)).casefold().split())
    return text.lstrip("*_`\"'“” ").rstrip("*_`\"'“” .!") or text


def announced(text: str) -> str | None:
    """The last box, or the rest of the line after the last announcement, whichever comes later."""
    box = last_box(text)
    for mark in last_matches(_ANNOUNCEMENT, text):
        if box and box[0] > mark.start():
            break
        if clause := clause_after(text, mark.end()).strip():
            return clause
    return box[1] if box else None


def _judge(text: str, question: Question, truncated: bool) -> Judgement:
    gold = _normal(question.gold)
    whole = after_thinking(text).strip()
    if whole and not truncated and _normal(whole) == gold:
        return whole, True
    found = final_answer(text, truncated, announced, lambda tail: tail.strip().rpartition("\n")[2] or None)
    return found, found is not None and gold in (_normal(found), _normal(found.partition(". ")[0]))


exact = Scorer("exact", _judge)
