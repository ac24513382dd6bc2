"""The one outcome of an answer that came."""

from flipwise.core.types import Outcome, Reply
from flipwise.tasks.loops import loops
from flipwise.tasks.scorers.base import Judgement


def outcome_of(reply: Reply, judgement: Judgement) -> Outcome:
    extracted, correct = judgement
    truncated = reply.stop == "length"
    if correct:
        return "correct"
    if not reply.text.strip() and not (reply.reasoning or "").strip():
        return "empty"
    if loops(reply.text, truncated) or loops(reply.reasoning or "", truncated and not reply.text):
        return "loop"
    if truncated:
        return "truncated"
    return "no_answer" if extracted is None else "wrong"
