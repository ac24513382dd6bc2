"""Reads the replays: which causes are at work, and whether any of them is a fault."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from statistics import fmean
from typing import Literal

from flipwise.analysis.compare import Comparison
from flipwise.analysis.diagnose.experiments import Replays
from flipwise.analysis.diagnose.trials import Trial, harm
from flipwise.stats.bounded import p_above
from flipwise.stats.permutation import p_larger, p_trend

Cause = Literal["batching", "prefix-cache", "rank", "decay", "crosstalk", "random", "persistent"]
Status = Literal["fault", "harmless", "clean", "not run"]
Measure = Callable[[Trial], float]

LEVEL = 0.004
"""For each of about a dozen tests, so that a healthy engine is rarely blamed."""
ODD_BY_CHANCE = 0.03


@dataclass(frozen=True)
class Arm:
    """The answers under one condition."""

    condition: str
    answers: int
    wrong: int
    confident: int
    """Answers that part from the baseline where it is no near tie."""

    @classmethod
    def of(cls, condition: str, trials: Sequence[Trial]) -> "Arm":
        return cls(condition, len(trials), sum(map(_wrong, trials)), sum(map(_odd, trials)))


@dataclass(frozen=True)
class Experiment:
    cause: Cause
    status: Status
    arms: list[Arm] = field(default_factory=list)
    detail: str = ""
    """What was seen or, if it was not run, what would allow it."""
    witnesses: list[Trial] = field(default_factory=list, repr=False)


def _odd(trial: Trial) -> bool:
    return trial.odd


def _wrong(trial: Trial) -> bool:
    return not trial.answer.correct


def _by_question(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.id].append(trial)
    return groups


def _larger(measure: Measure, suspected: Iterable[Trial], control: Iterable[Trial], level: float = LEVEL) -> bool:
    ours, theirs = _by_question(suspected), _by_question(control)
    return p_larger((list(map(measure, ours[id])), list(map(measure, theirs[id]))) for id in ours) <= level


def beyond_chance(hits: int, total: int) -> bool:
    return p_above({1.0: hits, 0.0: total - hits}, ODD_BY_CHANCE, floor=0.0) <= LEVEL


class Evidence:
    def __init__(
        self,
        comparison: Comparison,
        stored: Sequence[Trial],
        replays: Replays,
        controls: set[str],
        advice: Mapping[str, str],
    ) -> None:
        """`stored` holds the candidate run's own answers, in send order."""
        self._pairs = {pair.id: pair for pair in comparison.pairs}
        self._stored, self._replays, self._controls, self._advice = stored, replays, controls, advice
        self._random_order = comparison.runs[1].manifest.order == "random"
        self.dropped = comparison.interval[1] < 0
        self._alone = list(chain(*replays.alone))
        # If the cache cannot be emptied, the first round met a colder one than the others.
        settled = _by_question(self._alone if replays.can_be_cold else chain(*replays.alone[1:]))
        self._first = {id: trials[0].answer.digest for id, trials in settled.items()}
        self._repeats = [trial for trials in settled.values() for trial in trials[1:]]
        self._batched = [trial for trial in replays.batched if trial.id in self._first]
        self.bad_ranks: list[int] = []

    def experiments(self, foreign_in_baseline: Mapping[str, list[float]]) -> list[Experiment]:
        crosstalk, persistent = self._crosstalk(foreign_in_baseline), self._persistent()
        if crosstalk.status == "fault":  # which only happens in a crowd, and is not batching's doing
            self._batched = [trial for trial in self._batched if not trial.foreign]
        decay = self._decay(trust_order=self._random_order or persistent.status == "clean")
        aged = decay.status == "fault"
        found = [self._batching(aged), self._cache(), self._rank(), decay, crosstalk, self._random(), persistent]
        # An aged server makes answers vary, and stay wrong, under every condition.
        blurred = [e for e in found if aged and (e.status == "harmless" or e.cause in ("random", "persistent"))]
        return [
            Experiment(e.cause, "not run", e.arms, "decay hides it; restart the server") if e in blurred else e
            for e in found
        ]

    def _differs(self, trial: Trial) -> bool:
        return trial.answer.digest != self._first.get(trial.id, trial.answer.digest)

    def _harms(self, suspected: Sequence[Trial], control: Sequence[Trial], level: float = LEVEL) -> bool:
        """Suspects were picked for going wrong, so more wrong answers count only with unbiased support."""
        if _larger(_odd, suspected, control, level):
            return True
        # Where only batching adds noise, a question's answers alone are one draw, however often it is asked.
        ours = _by_question(trial for trial in suspected if self.dropped or trial.id in self._controls)
        theirs = _by_question(control)
        shares = (([fmean(map(_wrong, side[id]))] for side in (ours, theirs)) for id in ours if id in theirs)
        return p_larger((first, second) for first, second in shares) <= level

    def _varies(self, suspected: Sequence[Trial]) -> bool:
        if not any(map(self._differs, self._repeats)):
            return any(map(self._differs, suspected))
        return _larger(self._differs, suspected, self._repeats, 0.01)

    def _contrast(
        self, cause: Cause, name: str, suspected: list[Trial], control_name: str, control: list[Trial]
    ) -> Experiment:
        if len(suspected) < len(self._first) / 2:
            return Experiment(cause, "not run", detail="too many of its requests failed")
        status: Status = (
            "fault" if self._harms(suspected, control) else "harmless" if self._varies(suspected) else "clean"
        )
        differing = list(filter(self._differs, suspected))
        detail = f"{len(differing)} of {len(suspected)} answers differ from the one given {control_name}"
        return Experiment(cause, status, [Arm.of(control_name, control), Arm.of(name, suspected)], detail, differing)

    def _batching(self, aged: bool) -> Experiment:
        if self._replays.concurrency == 1:
            return Experiment("batching", "not run", detail="needs --concurrency above 1")
        control = self._replays.alone[-1] if aged else self._alone
        return self._contrast("batching", f"{self._replays.concurrency} at once", self._batched, "alone", control)

    def _cache(self) -> Experiment:
        if not self._replays.can_be_cold:
            return Experiment(
                "prefix-cache",
                "not run",
                detail="needs a cache flush or cache_salt; or restart with the cache off and compare",
            )
        found = self._contrast(
            "prefix-cache", "warm", self._replays.warm, "cold", list(chain(*self._replays.alone[:2]))
        )
        if found.status == "clean" and all(trial.answer.cached_tokens == 0 for trial in self._replays.warm):
            flag = self._advice.get("no-cache", "its switch")
            return Experiment("prefix-cache", "not run", found.arms, f"the cache never hit; serve without {flag}")
        return found

    def _rank(self) -> Experiment:
        by_rank = self._replays.by_rank
        if not by_rank:
            flag = self._advice.get("pin", "one --engine for each replica")
            return Experiment("rank", "not run", detail=f"only one rank can be reached; needs {flag}")
        arms = [Arm.of(f"rank {rank}", trials) for rank, trials in enumerate(by_rank)]
        ranking = sorted(range(len(arms)), key=lambda rank: harm(by_rank[rank]))
        for rank, trials in enumerate(by_rank):
            better = ranking[: min(ranking.index(rank), max(1, len(ranking) // 2))]
            if better and self._harms(
                trials, [t for other in better for t in by_rank[other]], max(LEVEL / len(arms), 3e-4)
            ):
                self.bad_ranks.append(rank)
        if self.bad_ranks:
            witnesses = [trial for rank in self.bad_ranks for trial in by_rank[rank] if self._differs(trial)]
            return Experiment("rank", "fault", arms, f"worse on rank {', '.join(map(str, self.bad_ranks))}", witnesses)
        if not all(by_rank) or not self._replays.pins_confirmed:
            why = (
                "a rank answered nothing; check --ranks"
                if not all(by_rank)
                else "the server ignores rank pins; give one --engine for each replica"
            )
            return Experiment("rank", "not run", arms, why)
        others = [trial for rank, trials in enumerate(by_rank) if rank != self._replays.reference for trial in trials]
        differing = list(filter(self._differs, others))
        detail = f"{len(differing)} of {len(others)} answers differ from rank {self._replays.reference}'s"
        return Experiment("rank", "harmless" if self._varies(others) else "clean", arms, detail, differing)

    def _decay(self, trust_order: bool) -> Experiment:
        replays, third = self._replays, len(self._stored) // 3
        early = replays.alone[0] + (replays.by_rank[replays.reference] if replays.by_rank else [])
        late = replays.alone[-1]
        arms = [Arm.of("first replays", early), Arm.of("last replays", late)]
        if _larger(_odd, late, early) or _larger(_wrong, late, early):
            return Experiment("decay", "fault", arms, "the same questions got worse during the replays", late)
        if trust_order and third >= 10:
            losses = [self._pairs[trial.id].before - trial.answer.correct for trial in self._stored]
            if min(p_trend(losses), 2 * p_trend([float(trial.odd) for trial in self._stored])) <= LEVEL / 2:
                arms = [
                    Arm.of("run's first third", self._stored[:third]),
                    Arm.of("run's last third", self._stored[-third:]),
                ]
                return Experiment(
                    "decay", "fault", arms, "the run got worse along its send order", list(self._stored[-third:])
                )
        return Experiment("decay", "clean", arms, "late answers are no worse than early ones")

    def _crosstalk(self, in_baseline: Mapping[str, list[float]]) -> Experiment:
        crowded = [*self._stored, *self._replays.batched, *self._replays.warm]
        alone = _by_question(self._alone)
        groups = [
            (
                [float(bool(t.foreign)) for t in trials],
                in_baseline.get(id, []) + [float(bool(t.foreign)) for t in alone[id]],
            )
            for id, trials in _by_question(crowded).items()
        ]
        foreign = [trial for trial in crowded if trial.foreign]
        # A stock phrase of a broken model points at the same question every time.
        if len({trial.foreign for trial in foreign}) > 2 and p_larger(groups) <= LEVEL:
            detail = (
                f"{len(foreign)} of {len(crowded)} answers hold another's text, "
                f"such as {foreign[0].id} that of {foreign[0].foreign}"
            )
            return Experiment("crosstalk", "fault", detail=detail, witnesses=foreign)
        return Experiment(
            "crosstalk",
            "clean",
            detail=f"{len(crowded)} answers hold no more of each other's text than the baseline's do",
        )

    def _random(self) -> Experiment:
        varying = {trial.id for trial in self._repeats if self._differs(trial)}
        groups = [trials for id, trials in _by_question(self._alone).items() if id in varying]
        erratic = [trials for trials in groups if 0 < sum(map(_odd, trials)) < len(trials)]
        status: Status = (
            "fault" if beyond_chance(len(erratic), len(self._first)) else "harmless" if varying else "clean"
        )
        detail = f"{len(varying)} of {len(self._first)} questions vary alone, cold and pinned"
        return Experiment("random", status, [Arm.of("alone", self._alone)], detail, list(chain(*groups)))

    def _persistent(self) -> Experiment:
        """A flip from noise is as likely to be the baseline's bad luck as the candidate's, so under every
        control as many picks should side with the baseline as with the candidate."""
        fresh = _by_question([*self._alone, *self._replays.warm, *self._batched])
        votes: Counter[float] = Counter()
        stuck: list[Trial] = []
        for id, trials in fresh.items():
            pair = self._pairs[id]
            if pair.cell in ("lost", "gained") and abs(pair.before - 0.5) >= 0.25:
                as_candidate = [trial.answer.correct == (pair.cell == "gained") for trial in trials]
                as_baseline = not any(as_candidate)
            else:
                known = {record.digest for record in pair.baseline}
                if pair.candidate[0].digest in known:
                    continue
                as_candidate = [trial.answer.digest == pair.candidate[0].digest for trial in trials]
                as_baseline = all(trial.answer.digest in known for trial in trials)
            votes[float(all(as_candidate)) - as_baseline] += 1
            if all(as_candidate):
                stuck.append(trials[0])
        always_odd = [trials[0] for trials in fresh.values() if all(map(_odd, trials))]
        confident = beyond_chance(len(always_odd), len(fresh))
        detail = f"under every control, {votes[1]} flips side with the candidate and {votes[-1]} with the baseline"
        if not confident and p_above(votes, 0.0) > 0.01:
            return Experiment("persistent", "clean", detail=detail)
        fault = confident or self.dropped
        return Experiment("persistent", "fault" if fault else "harmless", detail=detail, witnesses=always_odd + stuck)
