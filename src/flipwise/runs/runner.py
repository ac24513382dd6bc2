"""Makes a run, or completes one."""

import secrets
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.core.events import Note, Notify, Progress
from flipwise.core.secrets import Redactor
from flipwise.core.types import EngineInfo, Settings
from flipwise.engines.options import Connection
from flipwise.runs.differences import differences, engine_differences, setting_differences
from flipwise.runs.recorder import check_budget, finish_pass, record_pass
from flipwise.runs.records import Manifest
from flipwise.runs.run import Run
from flipwise.runs.session import Session
from flipwise.runs.writer import SERVER_LOG, RunWriter
from flipwise.tasks.registry import LoadedTask


def make_run(
    loaded: LoadedTask,
    manifest: Manifest,
    connection: Connection,
    folder: Path,
    resume: bool,
    attach: Sequence[Path],
    notify: Notify,
) -> Run:
    redactor = Redactor(connection.key, command=connection.serve)
    settings = manifest.settings or Settings()
    require(
        redactor.data(settings.extra) == settings.extra,
        "--extra holds a key, and request settings are stored in the run. Pass it with --api-key.",
    )
    manifest.command = manifest.command and redactor.text(manifest.command)
    manifest.order_seed = secrets.randbits(32)
    with RunWriter(folder, resume) as writer:
        earlier = Run(folder) if writer.resumed else None
        done: list[set[str]] = []
        if resume and not earlier:
            notify(Note(f"{folder} holds no run to resume, so a new one starts."))
        if earlier:
            manifest = _continued(earlier, manifest, loaded)
            done = [{record.id for record in records.values() if not record.failed} for records in earlier.passes]
        done += [set() for _ in range(manifest.passes - len(done))]
        todo = [number for number, ids in enumerate(done) if len(ids) < len(loaded.questions)]
        try:
            if todo:
                with Session(connection, notify, folder / SERVER_LOG) as session:
                    check_budget(session, settings)
                    manifest.concurrency = session.concurrency(manifest.concurrency)
                    _require_same_engine(manifest.engines, session.infos, folder)
                    writer.begin(manifest, None if earlier else loaded.questions)
                    _ask_passes(session, writer, loaded, todo, done)
        finally:
            for file in attach:
                if file.is_file() and (earlier or manifest.history):
                    writer.attach(file, redactor)
    for file in attach:
        require(file.is_file(), f"--attach {file} does not exist. The run itself is complete, in {folder}.")
    return Run(folder)


def _ask_passes(session: Session, writer: RunWriter, loaded: LoadedTask, todo: list[int], done: list[set[str]]) -> None:
    total, passes = len(loaded.questions), writer.manifest.passes
    for number in todo:
        if number != todo[0]:
            session.restart()
            _require_same_engine(writer.manifest.engines, session.infos, writer.folder)
        label = loaded.task.name + (f", pass {number + 1} of {passes}" if passes > 1 else "")
        scored = correct = 0
        session.notify(Progress(label, len(done[number]), total))
        with closing(record_pass(session, writer, loaded.questions, loaded.scorer, number, done[number])) as answers:
            for count, (answer, _) in enumerate(answers, len(done[number]) + 1):
                scored += not answer.failed
                correct += answer.correct
                session.notify(Progress(label, count, total, correct / scored if scored else None))
        finish_pass(session, writer)
        if session.courier.gave_up:
            return


def _continued(earlier: Run, wanted: Manifest, loaded: LoadedTask) -> Manifest:
    stored = earlier.manifest
    require(stored.history or not any(earlier.passes), f"{earlier.path} was imported, so it cannot be resumed.")
    require(not stored.sequential, f"A gate stopped {earlier.path}, so it cannot be resumed. Start a new run.")
    names = ["task", "scorer", "order", "logprobs"]
    changes = differences(*({name: getattr(manifest, name) for name in names} for manifest in (stored, wanted)))
    found = [str(change) for change in changes + setting_differences(stored.settings, wanted.settings)]
    if list(earlier.questions.values()) != loaded.questions:
        found.append(f"questions ({len(earlier.questions):,} stored, {len(loaded.questions):,} asked for)")
    if found:
        raise InputError(
            f"Cannot resume {earlier.path}: it differs in {'; '.join(found)}. Repeat its first options, "
            "or choose another --out."
        )
    return msgspec.structs.replace(stored, passes=max(stored.passes, wanted.passes), label=wanted.label or stored.label)


def _require_same_engine(before: Sequence[EngineInfo], now: Sequence[EngineInfo], folder: Path) -> None:
    # The fingerprint arrives with the first answer, and a replica may come or go.
    changes = [change for change in engine_differences(before, now) if change.name not in ("fingerprint", "replicas")]
    if changes:
        raise InputError(
            f"{folder} was begun on another engine; it differs in {'; '.join(map(str, changes))}. "
            "Serve the same model in the same way, or choose another --out."
        )
