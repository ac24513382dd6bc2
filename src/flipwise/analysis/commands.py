"""The commands that make or convert runs: `run`, `slice`, `import`, `rescore` and `export`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import msgspec

from flipwise.analysis.summary import Summary, show
from flipwise.core.errors import InputError, require, require_at_least
from flipwise.core.events import Notify, silent
from flipwise.core.files import replacing
from flipwise.core.limits import LOGPROBS, PASSES
from flipwise.core.types import Settings
from flipwise.engines.options import Connection, EngineLike
from flipwise.runs.opening import RunLike, open_run
from flipwise.runs.records import Manifest
from flipwise.runs.run import BASELINE_SUFFIX, is_run_folder
from flipwise.runs.writer import new_folder
from flipwise.tasks.columns import Columns
from flipwise.tasks.registry import TASKS, load_task
from flipwise.tasks.scorers.registry import ScorerLike, get_scorer
from flipwise.tasks.tables import read_table
from flipwise.tasks.task import Selection, Task


@dataclass(frozen=True)
class Written:
    path: str
    questions: int
    bytes: int

    def __fspath__(self) -> str:
        return self.path


def run(
    task: str | Path | Task,
    engine: EngineLike,
    *,
    out: str | Path | None = None,
    repeats: int = 1,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    subjects: Sequence[str] = (),
    data: str | Path | None = None,
    scorer: ScorerLike | None = None,
    columns: Columns | None = None,
    settings: Mapping[str, Any] | None = None,
    logprobs: int = 5,
    order: Literal["random", "file"] = "random",
    label: str | None = None,
    attach: Sequence[str | Path] = (),
    resume: bool = False,
    command: str | None = None,
    notify: Notify = silent,
) -> Summary:
    """Ask a task's questions and store the answers. `settings` overrides fields of the task's `Settings`."""
    from flipwise.runs.runner import make_run

    require_at_least(1, repeats=repeats)
    require(repeats <= PASSES, f"--repeats can be at most {PASSES:,}.")
    require(0 <= logprobs <= LOGPROBS, f"--logprobs must be from 0 to {LOGPROBS}.")
    require(order in ("random", "file"), f"--order is random or file, not '{order}'.")
    require(out or not resume, "--resume needs --out, the folder of the run to continue.")
    connection = Connection.of(engine)
    for file in attach:  # a log that --serve writes does not exist yet
        require(connection.serve or Path(file).is_file(), f"--attach {file} is not a file. Check the path.")
    loaded = load_task(task, Selection(limit, sample, seed, subjects), data, scorer, columns)
    manifest = Manifest(
        label=label,
        task=loaded.task.name,
        scorer=loaded.scorer.name,
        marker=loaded.task.marker,
        settings=_overridden(loaded.task.settings, settings or {}),
        logprobs=logprobs,
        order=order,
        passes=repeats,
        built_in=isinstance(task, str) and task in TASKS,
        command=command,
    )
    folder = Path(out) if out else new_folder(loaded.task.name)
    return show(make_run(loaded, manifest, connection, folder, resume, [Path(file) for file in attach], notify))


def _overridden(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    given = {name: value for name, value in changes.items() if value is not None}
    unknown = set(given) - set(Settings.__struct_fields__)
    require(
        not unknown,
        f"There is no request setting '{min(unknown, default='')}'. Put the engine's own fields under 'extra'.",
    )
    try:
        settings = msgspec.convert(msgspec.to_builtins(settings) | given, Settings)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad request setting: {error}.") from error
    require_at_least(1, max_tokens=settings.max_tokens)
    require_at_least(0, temperature=settings.temperature)
    require(not settings.system or settings.api == "chat", "--system needs a chat task. Add --api chat.")
    for name in settings.extra.keys() & {"temperature", "max_tokens", "stop", "model", "logprobs"}:
        raise InputError(f"Set {name} with --{name.replace('_', '-')}, not with --extra.")
    require(not settings.extra.get("stream"), "Replies are read whole, so --extra cannot ask for a stream.")
    return settings


def slice_task(
    task: str | Path | Task,
    out: str | Path,
    *,
    sample: int | None = None,
    seed: int = 0,
    limit: int | None = None,
    subjects: Sequence[str] = (),
    data: str | Path | None = None,
    columns: Columns | None = None,
) -> Written:
    """Freeze a seeded sample of a task's questions as a plain file."""
    require(Path(out).suffix == ".jsonl", f"A slice is JSONL, so --out must end in .jsonl, unlike {out}.")
    loaded = load_task(task, Selection(limit, sample, seed, subjects), data, None, columns)
    name = {"task": loaded.task.name} if loaded.task.name in TASKS else {}
    frozen = b"".join(
        msgspec.json.encode(msgspec.to_builtins(question) | name) + b"\n" for question in loaded.questions
    )
    require(
        not Path(out).is_file() or Path(out).read_bytes() == frozen,
        f"{out} already holds other questions, and runs may depend on them. Delete it, or choose another --out.",
    )
    with replacing(out) as scratch:
        scratch.write_bytes(frozen)
    return Written(str(out), len(loaded.questions), len(frozen))


def import_results(
    path: str | Path,
    out: str | Path,
    *,
    scorer: ScorerLike | None = None,
    metric: str | None = None,
    filter: str | None = None,
) -> Summary:
    """Make a run of another evaluator's results, with that evaluator's scores unless `scorer` is given."""
    from flipwise.runs.importing import import_into

    require(not is_run_folder(Path(path)), f"{path} is a run already, so it needs no import.")
    import_into(Path(out), Path(path), scorer, metric, filter)
    return show(out)


def rescore(run: RunLike, scorer: ScorerLike, out: str | Path) -> Summary:
    """Score a stored run again, into a new folder."""
    from flipwise.runs.importing import rescore_into

    rescore_into(Path(out), open_run(run), get_scorer(scorer))
    return show(out)


def export(run: RunLike, out: str | Path, *, traces: bool = False) -> Written:
    """Write a run as .jsonl, .csv, .parquet or .baseline. `traces` puts logprobs into a .baseline."""
    from flipwise.runs.baseline_file import write_baseline
    from flipwise.runs.export import WRITERS

    out = Path(out)
    suffix = out.suffix.lower()
    require(
        suffix in WRITERS or suffix == BASELINE_SUFFIX,
        f"--out must end in {', '.join(WRITERS)} or .baseline, unlike {out}.",
    )
    run = open_run(run)
    require(not run.is_summary, f"{run.path} holds no answer texts. Export the run that it was made from.")
    require(
        run.path.resolve() not in (out.resolve(), out.resolve().parent) or not out.exists(),
        f"{out} is part of the run. Choose another --out.",
    )
    if suffix in WRITERS and out.is_file() and out.stat().st_size:
        require(_is_export(out), f"{out} exists and is no earlier export. Delete it, or choose another --out.")
    with replacing(out) as scratch:
        if suffix == BASELINE_SUFFIX:
            write_baseline(run, scratch, traces)
        else:
            WRITERS[suffix](run, scratch)
    return Written(str(out), len(run.questions), out.stat().st_size)


def _is_export(path: Path) -> bool:
    try:
        return all({"response", "outcome"} <= row.keys() for _, row in islice(read_table(path), 1))
    except InputError:
        return False
