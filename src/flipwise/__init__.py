"""Tells whether a change to an LLM engine or checkpoint made the answers worse, changed them, and why."""

from typing import TYPE_CHECKING, Any

from flipwise.core.version import __version__ as __version__

if TYPE_CHECKING:
    from flipwise.analysis.bisect.search import Bisection as Bisection
    from flipwise.analysis.bisect.search import bisect as bisect
    from flipwise.analysis.commands import Written as Written
    from flipwise.analysis.commands import export as export
    from flipwise.analysis.commands import import_results as import_results
    from flipwise.analysis.commands import rescore as rescore
    from flipwise.analysis.commands import run as run
    from flipwise.analysis.commands import slice_task as slice_task
    from flipwise.analysis.compare import Comparison as Comparison
    from flipwise.analysis.compare import Comparisons as Comparisons
    from flipwise.analysis.compare import compare as compare
    from flipwise.analysis.compare import compare_many as compare_many
    from flipwise.analysis.demo import demo as demo
    from flipwise.analysis.diagnose.diagnosis import Diagnosis as Diagnosis
    from flipwise.analysis.diagnose.diagnosis import diagnose as diagnose
    from flipwise.analysis.drift import Drift as Drift
    from flipwise.analysis.drift import drift as drift
    from flipwise.analysis.gate import GateResult as GateResult
    from flipwise.analysis.gate import gate as gate
    from flipwise.analysis.plan import Plan as Plan
    from flipwise.analysis.plan import plan as plan
    from flipwise.analysis.summary import Summary as Summary
    from flipwise.analysis.summary import show as show
    from flipwise.core.errors import EngineError as EngineError
    from flipwise.core.errors import FlipwiseError as FlipwiseError
    from flipwise.core.errors import InputError as InputError
    from flipwise.core.events import Note as Note
    from flipwise.core.events import Progress as Progress
    from flipwise.core.types import Question as Question
    from flipwise.core.types import Settings as Settings
    from flipwise.engines.options import Connection as Connection
    from flipwise.report.files import write_reports as write_reports
    from flipwise.report.json import to_json as to_json
    from flipwise.report.progress import ProgressDisplay as ProgressDisplay
    from flipwise.report.terminal import to_text as to_text
    from flipwise.tasks.columns import Columns as Columns
    from flipwise.tasks.registry import list_tasks as list_tasks
    from flipwise.tasks.task import Task as Task

_MODULES = {
    "analysis.bisect.search": "Bisection bisect",
    "analysis.commands": "Written export import_results rescore run slice_task",
    "analysis.compare": "Comparison Comparisons compare compare_many",
    "analysis.demo": "demo",
    "analysis.diagnose.diagnosis": "Diagnosis diagnose",
    "analysis.drift": "Drift drift",
    "analysis.gate": "GateResult gate",
    "analysis.plan": "Plan plan",
    "analysis.summary": "Summary show",
    "core.errors": "EngineError FlipwiseError InputError",
    "core.events": "Note Progress",
    "core.types": "Question Settings",
    "engines.options": "Connection",
    "report.files": "write_reports",
    "report.json": "to_json",
    "report.progress": "ProgressDisplay",
    "report.terminal": "to_text",
    "tasks.columns": "Columns",
    "tasks.task": "Task",
    "tasks.registry": "list_tasks",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        """Each name is imported on first use, so that importing flipwise costs nothing."""
        from flipwise.core.lazy import load

        if name not in _HOMES:
            raise AttributeError(f"module 'flipwise' has no attribute '{name}'")
        return load(f"{_HOMES[name]}:{name}")

    def __dir__() -> list[str]:
        return __all__
