"""Turns other evaluators' results into a run folder, and scores a stored run again."""

from collections import Counter
from pathlib import Path

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.core.files import reading
from flipwise.core.lazy import load
from flipwise.core.limits import PASSES
from flipwise.core.secrets import Redactor
from flipwise.core.types import EngineInfo, Question, Reply, stop_reason
from flipwise.runs.importers.base import Imported, Row, files_in
from flipwise.runs.records import Answer, Manifest, PassStart, scored
from flipwise.runs.run import Run
from flipwise.runs.writer import RunWriter
from flipwise.tasks.registry import TASKS, built_in, load_task
from flipwise.tasks.scorers.base import Scorer
from flipwise.tasks.scorers.registry import SCORERS, ScorerLike, get_scorer, scorer_for
from flipwise.tasks.task import Selection, check_golds

IMPORTERS = ["evalscope", "sgl_eval", "inspect_ai", "lm_eval", "sglang", "plain"]
"""Each has `read(files, metric, filter)`, which returns None for files that are not its kind."""


def import_into(
    folder: Path, path: Path, scorer: ScorerLike | None = None, metric: str | None = None, filter: str | None = None
) -> None:
    imported = _read(path, metric, filter)
    questions = _questions(imported, path)
    if not (scorer or imported.scores_gaps) and any(row.correct is not None for row in imported.rows):
        for row in imported.rows:
            if row.text is not None and row.correct is None:
                row.text, row.error = None, f"{imported.source} gave no score from 0 to 1; try --metric or --scorer"
    answered = [row for row in imported.rows if row.text is not None]
    judge = None
    if scorer or any(row.correct is None for row in answered):
        questions = _with_gsm8k_golds(questions)
        task_scorer = built_in(imported.task).scorer if imported.task in TASKS else None
        named = scorer or (imported.scorer if imported.scorer in SCORERS else task_scorer)
        judge = get_scorer(named) if named else scorer_for(list(questions.values()))
        check_golds(list(questions.values()), judge, {})
        if not scorer and imported.scorer not in SCORERS:
            imported.notes.append(f"Answers without a score were scored by '{judge.name}'; --scorer chooses another.")
    if empty := sum(not row.text and not row.reasoning for row in answered):
        imported.notes.append(
            f"{empty:,} of {len(answered):,} responses are empty. They may be failed requests, "
            "which evaluators count as wrong."
        )

    numbers = {number: index for index, number in enumerate(sorted({row.pass_ for row in imported.rows}))}
    require(len(numbers) <= PASSES, f"{path} has more than the limit of {PASSES:,} passes.")
    redactor = Redactor()
    engine = EngineInfo("imported", "", redactor.text(str(imported.model))) if imported.model else None
    manifest = Manifest(
        task=imported.task,
        scorer=judge.name if judge else imported.scorer or "as given",
        marker=built_in(imported.task).marker if imported.task in TASKS else None,
        settings=imported.settings,
        logprobs=max((row.trace.width for row in imported.rows if row.trace), default=0),
        order="random" if imported.sequential else "file",
        passes=len(numbers),
        sequential=imported.sequential,
        source=imported.source,
        source_settings=redactor.data(imported.source_settings),
        history=[PassStart(0, "unknown", [engine])] if engine else [],
        notes=imported.notes,
    )
    with RunWriter(folder) as writer:
        writer.begin(manifest, questions.values(), publish=False)
        writer.add_vocabulary(imported.vocabulary)
        sent: Counter[int] = Counter()
        for row in imported.rows:
            rule = judge if judge and (scorer or row.correct is None) else _as_given(row)
            answer = _answer(row, questions[row.question.id], rule, manifest.marker, redactor)
            answer.pass_, answer.position = (
                numbers[row.pass_],
                sent[row.pass_] if row.position is None else row.position,
            )
            sent[row.pass_] += 1
            writer.append(answer, row.trace)
        writer.save_manifest()


def _read(path: Path, metric: str | None, filter: str | None) -> Imported:
    require(path.exists(), f"{path} does not exist. Check the path.")
    with reading(path):
        files = files_in(path)
        for name in IMPORTERS if files else ():
            try:
                imported: Imported | None = load(f"runs.importers.{name}:read")(files, metric, filter)
                if imported:
                    _check_types(imported)
                    require(imported.rows, f"{path} holds no answers.")
                    return imported
            except (
                LookupError,
                TypeError,
                ValueError,
                AttributeError,
                RecursionError,
                msgspec.ValidationError,
            ) as error:
                if isinstance(error, UnicodeDecodeError):
                    raise
                detail = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)[:200]
                raise InputError(
                    f"{path} looks like a {name} result, but is damaged or of an unknown version: {detail}."
                ) from error
    raise InputError(
        f"{path} is not a run, nor results of lm-evaluation-harness, SGLang, sgl-eval, Inspect or EvalScope. "
        "Name one run's folder or file."
    )


def _check_types(imported: Imported) -> None:
    """Importers pass on whatever the files hold, and a run folder takes only its own types."""
    msgspec.convert([imported.task, imported.source_settings], tuple[str, dict[str, object]])
    for row in imported.rows:
        texts = [row.text, row.extracted, row.finish_reason, row.reasoning, row.question.subject]
        counts = [row.pass_, row.prompt_tokens, row.completion_tokens]
        msgspec.convert([texts, counts], tuple[list[str | None], list[int | None]])
        msgspec.json.decode(msgspec.json.encode(row.question), type=Question)
        msgspec.json.encode(texts)


def _questions(imported: Imported, path: Path) -> dict[str, Question]:
    questions: dict[str, Question] = {}
    for row in imported.rows:
        if row.text is not None:
            first = questions.setdefault(row.question.id, row.question)
            require(first == row.question, f"{path} has two different questions with the id '{first.id}'.")
    return {row.question.id: questions.get(row.question.id, row.question) for row in imported.rows}


def _with_gsm8k_golds(questions: dict[str, Question]) -> dict[str, Question]:
    """Two of SGLang's formats leave the gold answers out."""
    if any(question.gold or not question.id.startswith("gsm8k-") for question in questions.values()):
        return questions
    golds = {question.text.strip(): question.gold for question in load_task("gsm8k", Selection()).questions}
    asked = {id: q.text.rpartition("Question: ")[2].removesuffix("\nAnswer:").strip() for id, q in questions.items()}
    return {id: Question(id, question.prompt, golds.get(asked[id], "")) for id, question in questions.items()}


def _as_given(row: Row) -> Scorer:
    return Scorer("as given", lambda *_: (row.extracted, bool(row.correct)))


def _answer(row: Row, question: Question, scorer: Scorer, marker: str | None, redactor: Redactor) -> Answer:
    stop = stop_reason(row.finish_reason)
    if row.text is None or stop is None:
        error = redactor.text(row.error or "the request failed")[:300]
        return Answer(id=question.id, pass_=0, position=0, outcome="failed", error=error)
    reply = Reply(
        row.text,
        stop,
        row.reasoning,
        row.prompt_tokens,
        row.completion_tokens or (len(row.trace) if row.trace else None),
    )
    answer = scored(question, reply, scorer, marker)
    answer.timeouts = row.timeouts
    return answer


def rescore_into(folder: Path, run: Run, scorer: Scorer) -> None:
    require(not run.is_summary, f"{run.path} holds no answer texts. Rescore the run that it was exported from.")
    questions = _with_gsm8k_golds(run.questions)
    check_golds(list(questions.values()), scorer, {})
    with RunWriter(folder) as writer:
        writer.begin(msgspec.structs.replace(run.manifest, scorer=scorer.name), questions.values(), publish=False)
        writer.add_vocabulary(run.vocabulary)
        for record in run.records:
            answer = run.answer(record)
            if not answer.failed:
                again = scored(
                    questions[answer.id],
                    Reply(answer.text or "", answer.stop or "stop", answer.reasoning),
                    scorer,
                    None,
                )
                answer.outcome, answer.extracted = again.outcome, again.extracted
            writer.append(answer, run.trace(record))
        writer.save_manifest()
