"""One replayed answer, judged against the baseline's answers to the same question."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

from flipwise.analysis.diagnose.crosstalk import ForeignText
from flipwise.analysis.divergence import Divergence, divergence_between, find_divergence, whole_text
from flipwise.analysis.tokens import Tokens, tokens_of
from flipwise.core.types import Question, Request
from flipwise.runs.records import Answer
from flipwise.runs.run import Run

_LEAST_LINE, _LINE_WITHOUT_RERUNS = 1.0, 1.5
"""In nats: a gap must be at least this wide to be beyond near-tie noise."""
_MOST_INDEXED = 3000


@dataclass(frozen=True)
class Trial:
    answer: Answer
    divergence: Divergence | None
    """From the baseline pass that it is nearest to."""
    odd: bool
    """It parts from every baseline pass at a gap that reruns do not close, or has broken logprobs."""
    foreign: str | None
    request: Request | None = None

    @property
    def id(self) -> str:
        return self.answer.id


def harm(trials: Sequence[Trial]) -> float:
    """For ranking conditions. One that answered nothing comes last."""
    return fmean(2 * trial.odd + (not trial.answer.correct) for trial in trials) if trials else math.inf


class Examiner:
    def __init__(self, base: Run, questions: Sequence[Question]) -> None:
        self._base = base
        self.line = _confidence_line(base)
        indexed = questions[:_MOST_INDEXED]
        self.texts = {q.id: [whole_text(base.answer(r)) for r in base.answered[q.id][:4]] for q in indexed}
        self.foreign = ForeignText({question.id: question.text for question in indexed}, self.texts)

    def examine(self, answer: Answer, tokens: Tokens | None, request: Request | None = None) -> Trial:
        records = self._base.answered[answer.id]
        broken = bool(tokens and tokens.broken.any())
        if any(record.digest == answer.digest for record in records):
            return Trial(answer, None, broken, None, request)
        found = [find_divergence(self._base.answer(r), tokens_of(self._base, r), answer, tokens) for r in records[:4]]
        nearest = min(filter(None, found), key=lambda divergence: (divergence.gap, -divergence.position), default=None)
        if nearest and nearest.kind != "unknown":
            odd = nearest.gap > self.line
        else:
            odd = answer.outcome in ("loop", "empty") and all(record.correct for record in records)
        return Trial(answer, nearest, odd or broken, self.foreign.source(answer.id, whole_text(answer)), request)


def _confidence_line(base: Run) -> float:
    if base.manifest.passes == 1:
        return _LINE_WITHOUT_RERUNS
    unstable = (group for group in base.answered.values() if len(group) > 1 and group[0].digest != group[1].digest)
    found = (divergence_between(base, group[0], base, group[1]) for group in islice(unstable, 500))
    gaps = sorted(divergence.gap for divergence in found if divergence)
    return max(_LEAST_LINE, 1.5 * gaps[int(0.98 * len(gaps))]) if gaps else _LEAST_LINE
