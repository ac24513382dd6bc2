"""`plan`: a baseline's noise, and what to expect of gates and thresholds that rest on it."""

import math
from dataclasses import dataclass

import numpy as np

from flipwise.analysis.outlook import Odds, Outlook, obstacle_to_pass
from flipwise.core.errors import require, require_at_least
from flipwise.core.shares import DEFAULT_MARGIN, parse_share
from flipwise.runs.opening import RunLike, open_run
from flipwise.runs.run import Run
from flipwise.tasks.registry import built_in, load_task
from flipwise.tasks.task import Selection, Task

TRIALS = 200
_DRAWS = 20_000
_THRESHOLD_RISK = 0.005
"""Half of the 1% that is promised, since the noise itself is only estimated."""


@dataclass(frozen=True)
class Threshold:
    questions: int
    accuracy: float
    spread: float
    """The standard deviation of a rerun's score."""
    safe: float
    in_use_fails: float | None


@dataclass(frozen=True)
class Plan:
    run: str
    task: str
    questions: int
    passes: int
    accuracy: float
    flip_rate: float
    margin: float
    threshold: float
    """An unchanged engine scores below it at most 1% of the time. With `limit`, it is for those questions."""
    thresholds: list[Threshold]
    threshold_in_use: float | None
    expected_requests: float
    """Of a gate on an unchanged engine."""
    odds: list[Odds]
    unstable: dict[str, str]
    """The questions on which passes disagree, most unstable first, with right answers out of passes."""
    notes: list[str]


def plan(
    run: RunLike,
    *,
    limit: int | None = None,
    margin: float | str = DEFAULT_MARGIN,
    threshold: float | str | None = None,
    metric: str | None = None,
    filter: str | None = None,
) -> Plan:
    """Tell a baseline's rerun noise, the odds of each verdict, and safe fixed thresholds."""
    require_at_least(1, limit=limit)
    share = parse_share(margin, "margin")
    in_use = None if threshold is None else parse_share(threshold, "threshold")
    base = open_run(run, metric, filter)
    require(
        any(len(group) > 1 for group in base.answered.values()),
        f"{base.path} has one pass, which cannot show rerun noise. Add passes with flipwise run --resume --repeats 4.",
    )
    ids = [id for id in base.questions if id in base.answered]
    outlook = Outlook(base, ids)
    thresholds = [_threshold(outlook, list(range(len(ids))), in_use)]
    if limit and len(limited := _limited(base, ids, limit)) < len(ids):
        thresholds.append(_threshold(outlook, limited, in_use))
    drops = sorted({0.0, share / 3, 2 * share / 3, share, 2 * share, max(0.2, 2 * share)})
    odds = [outlook.odds(drop, share, TRIALS) for drop in drops if drop <= outlook.accuracy]
    counts = zip(ids, outlook.right.astype(int).tolist(), outlook.passes.tolist(), strict=True)
    unstable = sorted((row for row in counts if 0 < row[1] < row[2]), key=lambda row: abs(row[1] / row[2] - 0.5))
    obstacle = obstacle_to_pass(base, ids, share, "worse", full=False)
    return Plan(
        run=str(base.path),
        task=base.manifest.task,
        questions=len(ids),
        passes=base.manifest.passes,
        accuracy=outlook.accuracy,
        flip_rate=outlook.engine.flip_rate,
        margin=share,
        threshold=thresholds[-1].safe,
        thresholds=thresholds,
        threshold_in_use=in_use,
        expected_requests=odds[0].requests,
        odds=odds,
        unstable={id: f"{right}/{passes}" for id, right, passes in unstable},
        notes=[obstacle.removesuffix("; see flipwise plan.").rstrip(".") + "."] if obstacle else [],
    )


def _limited(base: Run, ids: list[str], limit: int) -> list[int]:
    """The places in `ids` of the questions that `run --limit` asks. For some tasks those are not the first."""
    if base.manifest.built_in and (task := built_in(base.manifest.task)).limit is not Task.limit:
        asked = load_task(task, Selection(limit)).questions
        require(
            all(question.id in base.questions for question in asked),
            f"{base.path} lacks some of the questions that --limit {limit} takes from {task.name}.",
        )
    else:
        asked = list(base.questions.values())[:limit]
    wanted = {question.id for question in asked}
    places = [place for place, id in enumerate(ids) if id in wanted]
    require(places, f"{base.path} holds no answers to those questions. Finish it with --resume.")
    return places


def _threshold(outlook: Outlook, places: list[int], in_use: float | None) -> Threshold:
    size = len(places)
    chances, counts = np.unique(outlook.chances[places], return_counts=True)
    scores = np.random.default_rng(0).binomial(counts, chances, (_DRAWS, len(counts))).sum(1) / size
    safe = math.floor(1000 * float(np.quantile(scores, _THRESHOLD_RISK, method="lower")) + 1e-9) / 1000
    fails = None if in_use is None else float((scores < in_use - 1e-12).mean())
    return Threshold(size, float((outlook.right / outlook.passes)[places].mean()), float(scores.std()), safe, fails)
