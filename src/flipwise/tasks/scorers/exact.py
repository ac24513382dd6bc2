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
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_YES_OR_NO = re.compile(r"(?i)^\W{0,2}(yes|no|true|false)\W{0,2}[,.!]")
_SECOND_THOUGHT = re.compile(r"(?i)\b(?:wait|actually|no|not|sorry|correction|or)\b")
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


def _implied(text: str, gold: str) -> str | None:
    """Free text has no one place for its answer, so try the few that a reader would."""
    first, last = text.strip().partition("\n")[0], text.strip().rpartition("\n")[2]
    readings = [*(bold if len(bold := _BOLD.findall(text)) == 1 else ()), last.rpartition(" is ")[2]]
    if not _SECOND_THOUGHT.search(text, len(first)):
        readings += [first, *_YES_OR_NO.findall(first)]
    return next((reading for reading in readings if _normal(reading) == gold), last or None)


def _judge(text: str, question: Question, truncated: bool) -> Judgement:
    gold = _normal(question.gold)
    whole = after_thinking(text).strip()
    if whole and not truncated and _normal(whole) == gold:
        return whole, True
    found = final_answer(text, truncated, announced, lambda tail: _implied(tail, gold))
    return found, found is not None and gold in (_normal(found), _normal(found.partition(". ")[0]))


exact = Scorer("exact", _judge)
