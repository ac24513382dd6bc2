"""`changed`: whether the candidate drifts from the baseline more than its passes drift from each other."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from statistics import fmean
from typing import Literal

import numpy as np

from flipwise.analysis.divergence import shared_characters, whole_text
from flipwise.analysis.pairing import Pair
from flipwise.analysis.tokens import LARGEST_DRIFT, Tokens, first_difference, on_common_keys, position_drift, tokens_of
from flipwise.runs.records import Answer, Record, drawn_order
from flipwise.runs.run import Run
from flipwise.stats.bounded import upper_bound
from flipwise.stats.permutation import OddOneOut, p_larger

FALSE_ALARMS = 0.01
MOST_QUESTIONS, MOST_PASSES = 2000, 4
SAME = 1e-4
"""In nats. A drift below this is the rounding of float32, or of a file's decimals."""

Basis = Literal["logprobs", "text"]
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
    """Takes one candidate answer for each question."""

    def __init__(self, base: Run, candidate_has_logprobs: bool, candidate_has_texts: bool = True) -> None:
        self._base = base
        self._has_texts = candidate_has_texts and not base.is_summary
        self.basis: Basis = "logprobs" if candidate_has_logprobs and has_logprobs(base) else "text"
        self._greedy = not (base.manifest.settings and base.manifest.settings.temperature)
        self._drifts: list[float] = []
        self._noises: list[float] = []
        self._pass_drifts: dict[tuple[int, int], list[float]] = defaultdict(list)
        self._groups: list[tuple[list[float], list[float]]] = []
        self._bets = OddOneOut()
        self.questions = self._broken = self._newly_broken = 0
        self._identical = True

    def add(self, answer: Record, tokens: Tokens | None) -> None:
        records = self._base.answered[answer.id][:MOST_PASSES]
        traces = [tokens_of(self._base, record) for record in records]
        if tokens and tokens.broken.any():
            self._broken += 1
            self._newly_broken += not any(trace.broken.any() for trace in traces if trace)
        if self.basis == "logprobs" and not any(traces):
            self._identical &= answer.digest in {record.digest for record in records}
            return
        members = list(zip([answer, *records], self._alike([tokens, *traces]), strict=True))
        apart = np.zeros((len(members), len(members)))
        for i, j in combinations(range(len(members)), 2):
            apart[i, j] = apart[j, i] = self._distance(*members[i], *members[j])
        self.questions += 1
        self._identical &= not apart.any() and len({record.digest for record, _ in members}) == 1
        if len(records) == 1 and self._base.manifest.passes > 1:
            return
        self._drifts.append(float(apart[0, 1:].mean()))
        if len(records) > 1:
            own = {
                (records[i].pass_, records[j].pass_): apart[i + 1, j + 1]
                for i, j in combinations(range(len(records)), 2)
            }
            for passes, distance in own.items():
                self._pass_drifts[passes].append(distance)
            self._noises.append(fmean(own.values()))
            # As a share of the question's own total, so that a few wild questions decide nothing.
            standing_out = (apart.sum(1) / (apart.sum() or 1)).round(9).tolist()
            self._groups.append((standing_out[:1], standing_out[1:]))
            self._bets.add(standing_out[0], standing_out[1:])

    def _alike(self, traces: list[Tokens | None]) -> list[Tokens | None]:
        """Cut to one length and width, or the candidate would stand out by its shape alone."""
        width = min((width for trace in traces if trace and (width := trace.top.shape[1])), default=0)
        return [trace and trace.cut(self._base.manifest.trace_positions, width) for trace in traces]

    def _distance(self, ours: Record, a: Tokens | None, theirs: Record, b: Tokens | None) -> float:
        same_text = ours.digest == theirs.digest
        if self.basis == "text":
            return 0.0 if same_text else self._text_distance(ours, theirs)
        pair = on_common_keys(a, b)
        if not pair or not all(side.top.size for side in pair):
            return float(not same_text)
        parted = first_difference(*pair)
        length = min(len(side.ids) for side in pair) if parted is None else parted + 1
        drifts = position_drift(*pair, length)
        if not len(drifts) or (parted is None and not same_text and length != self._base.manifest.trace_positions):
            return float(not same_text)
        # A greedy engine that does not take its own likeliest token has changed too.
        regret = sum(_regret(side, parted) for side in pair) if parted is not None and self._greedy else 0.0
        distance = (float(drifts.sum()) + regret) / len(drifts)
        return distance if distance >= SAME else 0.0

    def _text_distance(self, ours: Record, theirs: Record) -> float:
        """From 0.5 for answers that part at their very end, to 1 for those that part at once."""
        if not self._has_texts:
            return 1.0
        a, b = (whole_text(r if isinstance(r, Answer) else self._base.answer(r)) for r in (ours, theirs))
        return 1 - shared_characters(a, b) / (2 * max(len(a), len(b), 1))

    @property
    def nearness(self) -> float:
        """The evidence for a change. At 1 it is proof."""
        return math.log(max(self._bets.p_value, 1e-300)) / math.log(FALSE_ALARMS)

    def may_have_changed(self) -> bool:
        return bool(self._newly_broken) or self._bets.p_value <= FALSE_ALARMS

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
        if p_value <= FALSE_ALARMS and drift > self._bar(noise):
            return replace(known, changed=True, reason="beyond noise")
        if self._broken:
            return replace(known, reason="broken logprobs")
        if not self._identical and math.prod(1 / (len(own) + 1) for _, own in self._groups[:20]) > FALSE_ALARMS / 3:
            return known
        stands_out = Counter(float(ours[0] > max(own)) for ours, own in self._groups)
        excess = np.subtract(self._drifts, self._noises)
        ratio = 1 + (excess.mean() + 1.7 * excess.std() / math.sqrt(max(len(excess) - 1, 1))) / noise if noise else None
        reason: Reason = "identical" if self._identical else "within noise"
        at_most = ratio and max(float(ratio), self._bar(noise) / noise)
        return replace(
            known, changed=False, reason=reason, ratio_at_most=at_most, share_at_most=upper_bound(stands_out, 0.05)
        )

    def _bar(self, noise: float) -> float:
        """The drift that a restart or another load might explain, which shifts all questions at once."""
        between = [fmean(drifts) for drifts in self._pass_drifts.values()]
        if len(between) == 1:  # one pair of passes says nothing of how pairs vary
            return 1.5 * noise
        return max(1.1 * noise, 2 * max(between) - min(between))


def _regret(tokens: Tokens, position: int) -> float:
    listed = tokens.listed(position)
    if not listed:
        return 0.0
    return min(max(listed.values()) - listed.get(int(tokens.ids[position]), -math.inf), LARGEST_DRIFT)


def has_logprobs(run: Run) -> bool:
    traced = (record for record in run.records if record.trace)
    return any((trace := run.trace(record)) and trace.width for record in islice(traced, 20))


def measure_change(base: Run, candidate: Run, pairs: Sequence[Pair], sequential: bool) -> Change:
    answered = {pair.id: pair for pair in pairs if pair.candidate}
    ids = list(answered)
    if len(ids) > MOST_QUESTIONS and not sequential:
        ids = [question.id for question in drawn_order([base.questions[id] for id in ids], 0)]
    meter = ChangeMeter(base, has_logprobs(candidate) and not candidate.is_summary, not candidate.is_summary)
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
