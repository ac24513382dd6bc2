"""Picks the questions, runs the experiments and sums them up."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import fmean

from msgspec.structs import replace

from flipwise.analysis.compare import Comparison, compare
from flipwise.analysis.diagnose.causes import Cause, Evidence, Experiment
from flipwise.analysis.diagnose.experiments import Laboratory
from flipwise.analysis.diagnose.trials import Examiner, Trial
from flipwise.analysis.divergence import Divergence
from flipwise.analysis.pairing import Pair
from flipwise.analysis.replay import Replay, request_settings
from flipwise.analysis.tokens import tokens_of
from flipwise.core.errors import EngineError, Exit, require, require_at_least
from flipwise.core.events import Notify, silent
from flipwise.engines.base import Engine
from flipwise.engines.options import Connection, EngineLike
from flipwise.runs.opening import RunLike
from flipwise.runs.session import Session
from flipwise.tasks.scorers.registry import ScorerLike, stored_scorer

_MOST_STORED, _MOST_DIVERGENCES = 3000, 10


@dataclass(frozen=True)
class Slice:
    """Candidate minus baseline in one part of the stored runs."""

    by: str
    name: str
    questions: int
    delta: float


@dataclass(frozen=True)
class Reproduction:
    id: str
    cause: Cause
    command: str | None
    divergence: Divergence | None


@dataclass(frozen=True)
class Diagnosis:
    causes: list[Cause]
    """Faults first, then harmless causes of flips."""
    fault: bool
    ranks: list[int]
    experiments: list[Experiment]
    divergences: list[Divergence]
    reproduction: Reproduction | None
    slices: list[Slice]
    with_more_tokens: dict[str, int]
    """Of the truncated answers that were given more tokens, how many finish, loop, or are cut again."""
    questions: int
    requests: int
    failures: dict[str, int]
    advice: Mapping[str, str]
    notes: list[str]
    comparison: Comparison = field(repr=False, compare=False)

    @property
    def exit_code(self) -> Exit:
        return Exit.UNDELIVERED if self.failures else Exit.OK


def diagnose(
    baseline: RunLike,
    candidate: RunLike,
    engine: EngineLike,
    *,
    ranks: int | None = None,
    questions: int = 48,
    common: bool = False,
    allow: Collection[str] = (),
    scorer: ScorerLike | None = None,
    notify: Notify = silent,
) -> Diagnosis:
    """Find why two runs differ, by replaying up to `questions` of their questions on the candidate's engine."""
    require_at_least(1, ranks=ranks, questions=questions)
    comparison = compare(baseline, candidate, common=common, allow=allow)
    base, other = comparison.runs
    require(not other.is_summary, f"{other.path} holds no answers to examine. Give the candidate's run folder.")
    pairs = {pair.id: pair for pair in comparison.pairs if pair.candidate}
    require(pairs, f"{other.path} holds no answers to examine.")
    asked = [other.questions[id] for id in pairs]
    replay = Replay(base, asked, stored_scorer(other.manifest.scorer, scorer), request_settings(other))
    suspects, controls = _pick(list(pairs.values()), questions)
    probes = [other.questions[id] for pair in zip_longest(suspects, controls) for id in pair if id]
    examined = list(dict.fromkeys([*(question.id for question in probes), *pairs]))[:_MOST_STORED]
    examiner = Examiner(base, [other.questions[id] for id in examined])
    records = sorted((pairs[id].candidate[0] for id in examined), key=lambda record: (record.pass_, record.position))
    stored = [examiner.examine(other.answer(record), tokens_of(other, record)) for record in records]

    with Session(Connection.of(engine), notify) as session:
        laboratory = Laboratory(session, replay, examiner, other.manifest.logprobs, ranks)
        truncated = [other.questions[id] for id in examined if pairs[id].candidate[0].truncated]
        replays = laboratory.run(probes, truncated, session.concurrency(other.manifest.concurrency))
        if sum(map(len, replays.alone)) < 1.5 * len(probes):
            raise EngineError(f"Most replays failed: {replays.failures.most_common(1)[0][0]}")
        reference = session.engines[laboratory.targets[replays.reference][0]]
        evidence = Evidence(comparison, stored, replays, set(controls), reference.advice)
        in_baseline = {
            id: [float(bool(examiner.foreign.source(id, t))) for t in texts] for id, texts in examiner.texts.items()
        }
        experiments = evidence.experiments(in_baseline)
        found = [e for status in ("fault", "harmless") for e in experiments if e.status == status]
        witnesses = _witnesses(found, stored)
        session.finish_pass()
        names = {f"#{token}": text for engine in session.engines for token, text in engine.vocabulary.items()}
        reproduction = _reproduction(found[0], session.engines, names) if found else None

    return Diagnosis(
        causes=[experiment.cause for experiment in found],
        fault=evidence.dropped or any(experiment.status == "fault" for experiment in found),
        ranks=evidence.bad_ranks,
        experiments=experiments,
        divergences=[trial.divergence.named(names) for trial in witnesses if trial.divergence],
        reproduction=reproduction,
        slices=_slices(list(pairs.values())),
        with_more_tokens=dict(Counter(map(_ending, replays.longer))),
        questions=len(probes),
        requests=session.requests,
        failures=dict(replays.failures),
        advice=reference.advice,
        notes=session.notes,
        comparison=comparison,
    )


def _pick(pairs: Sequence[Pair], count: int) -> tuple[list[str], list[str]]:
    """The most surprising flips and broken answers, and beside them questions that were always right."""

    def surprise(pair: Pair) -> float:
        answer, loss = pair.candidate[0], pair.before - (pair.after or 0)
        broken = answer.outcome in ("loop", "empty", "truncated") and all(
            r.outcome != answer.outcome for r in pair.baseline
        )
        differs = all(record.digest != answer.digest for record in pair.baseline)
        return max(loss, -0.8 * loss) + 0.1 * broken + 0.01 * differs

    ranked = sorted(pairs, key=lambda pair: (-surprise(pair), hashlib.blake2s(pair.id.encode()).digest()))
    suspects = [pair.id for pair in ranked[: count - count // 3] if surprise(pair)]
    stable = sorted(ranked[len(suspects) :], key=lambda pair: -pair.before)
    return suspects, [pair.id for pair in stable[: count - len(suspects)]]


def _witnesses(found: Sequence[Experiment], stored: Sequence[Trial]) -> list[Trial]:
    trials = [*(found[0].witnesses if found else ()), *stored]
    clearest = sorted(
        (trial for trial in trials if trial.divergence), key=lambda trial: (not trial.odd, trial.answer.correct)
    )
    return list({trial.id: trial for trial in reversed(clearest[: 3 * _MOST_DIVERGENCES])}.values())[::-1][
        :_MOST_DIVERGENCES
    ]


def _reproduction(experiment: Experiment, engines: Sequence[Engine], names: Mapping[str, str]) -> Reproduction | None:
    """The request with the fewest tokens to read and write before it goes astray."""

    def size(trial: Trial) -> tuple[bool, int]:
        return not trial.odd, (trial.answer.prompt_tokens or 0) + 10 * (
            trial.divergence.position if trial.divergence else 10**4
        )

    trial = min((trial for trial in experiment.witnesses if trial.request), key=size, default=None)
    if trial is None or trial.request is None:
        return None
    settings, divergence = trial.request.settings, trial.divergence
    if divergence and divergence.basis != "character":
        settings = replace(settings, max_tokens=min(settings.max_tokens, divergence.position + 4))
    command = engines[trial.answer.replica].as_command(replace(trial.request, settings=settings, salt=None))
    return Reproduction(trial.id, experiment.cause, command, divergence and divergence.named(names))


def _ending(trial: Trial) -> str:
    return "loop" if trial.answer.outcome == "loop" else "are cut again" if trial.answer.truncated else "finish"


def _slices(pairs: Sequence[Pair]) -> list[Slice]:
    groups: dict[tuple[str, str], list[Pair]] = {}
    for pair in pairs:
        answer = pair.candidate[0]
        groups.setdefault(("replica", str(answer.replica)), []).append(pair)
        if answer.rank is not None:
            groups.setdefault(("rank", str(answer.rank)), []).append(pair)
    kinds = Counter(by for by, _ in groups)
    groups = {key: group for key, group in sorted(groups.items()) if kinds[key[0]] > 1}
    for by, names, keys in (
        ("send order", ("early", "middle", "late"), [pair.candidate[0].position for pair in pairs]),
        ("prompt length", ("short", "medium", "long"), [pair.candidate[0].prompt_tokens or 0 for pair in pairs]),
        ("answer length", ("short", "medium", "long"), [pair.baseline[0].completion_tokens or 0 for pair in pairs]),
    ):
        for place, index in enumerate(sorted(range(len(pairs)), key=keys.__getitem__) if len(set(keys)) > 2 else ()):
            groups.setdefault((by, names[3 * place // len(pairs)]), []).append(pairs[index])
    return [Slice(*key, len(group), fmean((p.after or 0) - p.before for p in group)) for key, group in groups.items()]
