"""Assertions that hold only for a pass. Inconclusive and undelivered fail the test; they never skip it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import flipwise
from flipwise.core.errors import require
from flipwise.core.shares import parse_share

if TYPE_CHECKING:
    from flipwise import Comparison, GateResult, Summary, Task


def assert_pass(result: "Comparison") -> None:
    __tracebackhide__ = True
    if result.exit_code:
        raise AssertionError(flipwise.to_text(result))


def assert_gate(baseline: Any, engine: Any, **options: Any) -> "GateResult":
    """Run `flipwise.gate`, and write `report.md` and `junit.xml` into its run folder."""
    __tracebackhide__ = True
    result = flipwise.gate(baseline, engine, **options)
    flipwise.write_reports(
        result, markdown=Path(result.candidate, "report.md"), junit=Path(result.candidate, "junit.xml")
    )
    assert_pass(result)
    return result


def assert_accuracy(task: "str | Path | Task", engine: Any, accuracy: float | str, **options: Any) -> "Summary":
    """Run `flipwise.run`, and hold its score to a fixed threshold."""
    __tracebackhide__ = True
    threshold = accuracy if accuracy in (0, 1) else parse_share(accuracy, "accuracy")
    result = flipwise.run(task, engine, **options)
    if result.exit_code:
        raise AssertionError(f"The engine did not answer every question.\n\n{flipwise.to_text(result)}")
    if (result.accuracy or 0) < float(threshold) - 1e-12:
        raise AssertionError(
            f"The accuracy {result.accuracy:.3f} is below the threshold {threshold:.3f}. With a baseline in place of "
            f"a threshold, flipwise can tell whether that is noise.\n\n{flipwise.to_text(result)}"
        )
    return result


class AccuracyMixin:
    """Adds `test_accuracy` to a `unittest.TestCase` whose server is running at `base_url`."""

    base_url: str
    task: "str | Path | Task | None" = None
    """By default the baseline's, or else gsm8k."""
    num_questions: int | None = None
    baseline: str | Path | None = None
    accuracy: float | None = None
    margin: float | str = 0.03
    api_key: str | None = None
    concurrency: int | None = None
    data: str | Path | None = None

    def test_accuracy(self) -> None:
        __tracebackhide__ = True
        name = type(self).__name__
        require((self.baseline is None) != (self.accuracy is None), f"{name} must set either baseline or accuracy.")
        engine = flipwise.Connection(self.base_url, api_key=self.api_key, concurrency=self.concurrency)
        if self.accuracy is not None:
            assert_accuracy(self.task or "gsm8k", engine, self.accuracy, limit=self.num_questions, data=self.data)
            return

        from flipwise.runs.opening import open_run

        base = open_run(self.baseline or "")
        own = self.task if isinstance(self.task, flipwise.Task) else None
        task = own.name if own else self.task
        require(
            task in (None, base.manifest.task) or Path(str(task)).exists(),
            f"{name} names the task {task}, but its baseline is of {base.manifest.task}.",
        )
        assert_gate(
            base, engine, margin=self.margin, first=self.num_questions, data=self.data, scorer=own and own.scorer
        )
