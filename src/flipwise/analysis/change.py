"""`changed`: whether the candidate drifts from the baseline more than its passes drift from each other."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from flipwise.analysis.distance import MOST_QUESTIONS, Basis, Distances
from flipwise.analysis.pairing import Pair
from flipwise.analysis.tokens import Tokens, tokens_of
from flipwise.runs.records import Record, drawn_order
from flipwise.runs.run import Run
from flipwise.stats.bounded import upper_bound
from flipwise.stats.permutation import OddOneOut, p_larger

FALSE_ALARMS = 0.01
_ALL_NEW_ALARMS = FALSE_ALARMS / 50

Reason = Literal["identical", "within noise", "beyond noise", "broken logprobs", "one pass", "too few questions"]


@dataclass(frozen=True)
class Change:
    changed: bool | None
    reason: Reason
    basis: Basis
    questions: int
    drift: float = 0.0
    """Candidate against baseline: nats a token or, on texts, how often and how early they part."""
    noise: float | None = None
    """The same, between the baseline's own passes."""
    ratio: float | None = None
    p_value: float | None = None
    broken: int = 0
    """Candidate answers with NaN or infinite logprobs."""
    ratio_at_most: float | None = None
    share_at_most: float | None = None
    """95% bounds on what a quiet result rules out: the ratio, and the share of questions that stand out."""


class ChangeMeter:
    """Takes one answer for each question, from a candidate that lists `width` logprobs."""

    def __init__(self, base: Run, concurrency: int | None, width: int, with_texts: bool = True) -> None:
        self._base = base
        self.basis: Basis = "logprobs" if width and logprobs_width(base) else "text"
        self._distances = Distances(base, self.basis, width, with_texts and not base.is_summary)
        self._common_batch = concurrency if concurrency == base.manifest.concurrency else None
        self._random = np.random.default_rng(0)
        self._drifts: list[float] = []
        self._noises: list[float] = []
        self._pass_drifts: dict[tuple[int, int], list[float]] = defaultdict(list)
        self._groups: list[tuple[list[float], list[float]]] = []
        self._bets = OddOneOut()
        self.questions = self._broken = self._newly_broken = 0
        self._identical = True
        self._agreed = self._repeated = 0.0

    def add(self, answer: Record, tokens: Tokens | None) -> None:
        passes = self._distances.passes(answer.id)
        records, traces = zip(*passes, strict=True)
        if tokens and tokens.broken.any():
            self._broken += 1
            self._newly_broken += not any(trace.broken.any() for trace in traces if trace)
        if self.basis == "logprobs" and not any(traces):
            self._identical &= answer.digest in {record.digest for record in records}
            return
        apart = self._distances.between([(answer, tokens), *passes])
        self.questions += 1
        self._identical &= not apart.any() and all(record.digest == answer.digest for record in records)
        if len(records) == 1 and self._base.manifest.passes > 1:
            return
        self._drifts.append(float(apart[0, 1:].mean()))
        if len(records) > 1:
            own = {
                (records[i].pass_, records[j].pass_): apart[i + 1, j + 1]
                for i, j in combinations(range(len(records)), 2)
            }
            for numbers, distance in own.items():
                self._pass_drifts[numbers].append(distance)
            self._noises.append(fmean(own.values()))
            self._agreed += fmean(not distance for distance in own.values())
            self._repeated += fmean(not distance for distance in apart[0, 1:])
            values = self._standing_out(apart)
            # As a share of the question's own total, so that a few wild questions decide nothing.
            shares = (values / (values.sum() or 1)).round(9).tolist()
            self._groups.append((shares[:1], shares[1:]))
            self._bets.add(shares[0], shares[1:])

    def _standing_out(self, apart: NDArray[np.float64]) -> NDArray[np.float64]:
        """Values that are exchangeable if nothing changed, the candidate's first.

        Some engines agree to the bit whenever two batches have like shapes. Whether an answer was rounded anew is
        then the luck of its whole batch, so only the size of a new rounding is evidence.
        """
        distinct = [index for index in range(len(apart)) if apart[index, :index].all()]
        if len(distinct) < len(apart) and apart.any() and (rounding := self._distances.rounding):
            if not apart[0, 1:].all():
                return np.zeros(len(apart))
            if len(distinct) == 2:
                return np.array([apart[0, 1], *self._random.choice(rounding, len(apart) - 1)])
            apart = apart[np.ix_(distinct, distinct)]
        return np.asarray(apart.sum(1))

    @property
    def _p_all_new(self) -> float:
        """The chance, under the baseline's load, of never agreeing with passes that often agree."""
        if self._repeated or not (self._common_batch and self._agreed and self._distances.rounding):
            return 1.0
        # Of three answers of which two agree, the candidate is the odd one a third of the time. A batch counts once.
        return math.pow(1 / 3, self._agreed / self._common_batch)

    @property
    def nearness(self) -> float:
        """The evidence for a change. At 1 it is proof."""
        return math.log(max(self._bets.p_value, 1e-300)) / math.log(FALSE_ALARMS)

    def may_have_changed(self) -> bool:
        return bool(self._newly_broken) or self._bets.p_value <= FALSE_ALARMS or self._p_all_new <= _ALL_NEW_ALARMS

    def result(self, sequential: bool) -> Change:
        drift = fmean(self._drifts) if self._drifts else 0.0
        known = Change(None, "too few questions", self.basis, self.questions, drift, broken=self._broken)
        if self._newly_broken:
            return replace(known, changed=True, reason="broken logprobs")
        if not self._groups:
            if self._broken or not self.questions:
                return replace(known, reason="broken logprobs") if self._broken else known
            return (
                replace(known, changed=False, reason="identical")
                if self._identical
                else replace(known, reason="one pass")
            )

        noise = fmean(self._noises)
        p_value = self._bets.p_value if sequential else p_larger(self._groups)
        known = replace(known, noise=noise, ratio=drift / noise if noise else None, p_value=p_value)
        if p_value <= FALSE_ALARMS and self._as_if_all_rounded(drift) > self._bar():
            return replace(known, changed=True, reason="beyond noise")
        if self._p_all_new <= _ALL_NEW_ALARMS:
            return replace(known, changed=True, reason="beyond noise", p_value=self._p_all_new)
        if self._broken:
            return replace(known, reason="broken logprobs")
        if not self._identical and math.prod(1 / (len(own) + 1) for _, own in self._groups[:20]) > FALSE_ALARMS / 3:
            return known
        stands_out = Counter(float(ours[0] > max(own)) for ours, own in self._groups)
        excess = np.subtract(self._drifts, self._noises)
        ratio = 1 + (excess.mean() + 1.7 * excess.std() / math.sqrt(max(len(excess) - 1, 1))) / noise if noise else None
        reason: Reason = "identical" if self._identical else "within noise"
        at_most = ratio and max(float(ratio), self._bar() / noise)
        return replace(
            known, changed=False, reason=reason, ratio_at_most=at_most, share_at_most=upper_bound(stands_out, 0.05)
        )

    def _rounding_size(self) -> float:
        """What counts for two answers that agree, since another load might have rounded them differently."""
        sample = self._distances.rounding if self._agreed or self._repeated else []
        return float(np.minimum(sample, 5 * np.median(sample)).mean()) if sample else 0.0

    def _as_if_all_rounded(self, drift: float) -> float:
        """The candidate's drift, counted as the bar counts the baseline's."""
        return drift + self._rounding_size() * self._repeated / len(self._noises)

    def _bar(self) -> float:
        """The drift that a restart or another load might explain, which shifts all questions at once."""
        size = self._rounding_size()
        pairs = [[drift or size for drift in drifts] for drifts in self._pass_drifts.values()]
        least = 1.5 if len(pairs) == 1 else 1.1  # one pair of passes says nothing of how pairs vary
        if size:  # a small sample tells it badly
            least = max(least, 1 + 2 * self._agreed / len(self._noises) / math.sqrt(len(self._distances.rounding)))
        between = [fmean(drifts) for drifts in pairs]
        return max(least * fmean(chain(*pairs)), 2 * max(between) - min(between))


def logprobs_width(run: Run) -> int:
    """How many logprobs a run lists at each position; 0 without any."""
    traced = (record for record in run.records if record.trace)
    return next((trace.width for record in islice(traced, 20) if (trace := run.trace(record)) and trace.width), 0)


def measure_change(base: Run, candidate: Run, pairs: Sequence[Pair], sequential: bool) -> Change:
    answered = {pair.id: pair for pair in pairs if pair.candidate}
    ids = list(answered)
    if len(ids) > MOST_QUESTIONS and not sequential:
        ids = [question.id for question in drawn_order([base.questions[id] for id in ids], 0)]
    whole = not candidate.is_summary
    meter = ChangeMeter(base, candidate.manifest.concurrency, logprobs_width(candidate) if whole else 0, whole)
    for id in ids[:MOST_QUESTIONS]:
        record = answered[id].candidate[0]
        meter.add(candidate.answer(record), tokens_of(candidate, record))
    change = meter.result(sequential)
    differs = any(r.digest != pair.baseline[0].digest for pair in answered.values() for r in pair.candidate)
    if change.reason == "identical" and differs:  # outside the questions or passes that were measured
        return (
            replace(change, reason="within noise")
            if change.noise is not None
            else replace(change, changed=None, reason="one pass")
        )
    return change
