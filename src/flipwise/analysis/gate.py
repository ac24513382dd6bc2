"""`gate`: asks the baseline's questions only until the verdict is proven."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Literal

from flipwise.analysis.change import logprobs_width
from flipwise.analysis.compare import Comparison, compare_runs
from flipwise.analysis.outlook import FEWEST_QUIET, lacks_traces, obstacle_to_pass
from flipwise.analysis.replay import Replay
from flipwise.core.errors import Exit, require, require_at_least
from flipwise.core.events import Note, Notify, silent
from flipwise.core.shares import DEFAULT_MARGIN, parse_share
from flipwise.core.types import Question
from flipwise.engines.options import Connection, EngineLike
from flipwise.runs.opening import RunLike, open_run
from flipwise.runs.run import Run
from flipwise.runs.session import Session
from flipwise.runs.writer import SERVER_LOG, new_folder
from flipwise.stats.verdict import FULL_BUDGET, Verdict
from flipwise.tasks.scorers.registry import ScorerLike


@dataclass(frozen=True)
class GateResult(Comparison):
    requests: int
    """Questions sent, with those that were cancelled in flight and without retries."""
    total_questions: int
    fail_on: Literal["worse", "changed"]
    gave_up: str | None

    @property
    def exit_code(self) -> Exit:
        return Exit.UNDELIVERED if self.gave_up and self.verdict != "fail" else super().exit_code


def gate(
    baseline: RunLike,
    engine: EngineLike,
    *,
    out: str | Path | None = None,
    margin: float | str = DEFAULT_MARGIN,
    fail_on: Literal["worse", "changed"] = "worse",
    full: bool = False,
    first: int | None = None,
    data: str | Path | None = None,
    scorer: ScorerLike | None = None,
    command: str | None = None,
    notify: Notify = silent,
) -> GateResult:
    """Judge a live engine against a baseline, and stop as soon as the verdict is proven."""
    share = parse_share(margin, "margin")
    require(fail_on in ("worse", "changed"), f"--fail-on is worse or changed, not '{fail_on}'.")
    require_at_least(1, first=first)
    base = open_run(baseline)
    replay = Replay.of(base, scorer, data, first)
    if fail_on == "changed" and base.is_summary and logprobs_width(base) and not full:
        replay = replace(replay, questions=_traced(base, replay.questions))
    ids = [question.id for question in replay.questions]
    if obstacle := obstacle_to_pass(base, ids, share, fail_on, full):
        notify(Note(obstacle))

    folder = Path(out) if out else new_folder(f"{base.manifest.task}-gate")
    session = Session(Connection.of(engine), notify, folder / SERVER_LOG)
    with replay.asking(session, folder, not full, command) as asking:
        if full:
            asking.everything(0, "gate")
        elif fail_on == "changed":
            asking.until_changed()
        else:
            asking.until_settled(share, FULL_BUDGET)

    comparison = compare_runs(base, Run(folder), ids, share, FULL_BUDGET, options=[f"--first={first}"] if first else [])
    values = {field.name: getattr(comparison, field.name) for field in fields(comparison)}
    if fail_on == "changed":
        values["verdict"] = _change_verdict(comparison)
    if obstacle:
        values["notes"] = [obstacle, *comparison.notes]
    return GateResult(
        **values, requests=session.requests, total_questions=len(ids), fail_on=fail_on, gave_up=session.courier.gave_up
    )


def _traced(base: Run, questions: Sequence[Question]) -> list[Question]:
    return [question for question in questions if base.answered[question.id][0].trace] or list(questions)


def _change_verdict(comparison: Comparison) -> Verdict:
    if comparison.changed or comparison.verdict == "fail":  # a proven drop is a change too
        return "fail"
    says_nothing = comparison.outcomes["empty"][0] > 0.9 * comparison.questions
    enough = comparison.change.questions >= FEWEST_QUIET and not says_nothing and not lacks_traces(comparison.runs[0])
    return "pass" if comparison.changed is False and enough and not comparison.undelivered else "inconclusive"
