"""The words for one run."""

from collections.abc import Iterator

from flipwise.analysis.commands import Written
from flipwise.analysis.summary import QuestionView, Score, Summary
from flipwise.report.blocks import Block, Command, Facts, Headline, Paragraph, Quote, Remark, Table
from flipwise.report.words.phrases import command, engine_line, failure_remarks, many, percent, short, timeout_remarks
from flipwise.tasks.task import Task

_LISTED = 50


def summary(result: Summary) -> Iterator[Block]:
    if result.interval is None:
        yield Headline("unsure", "No answers", f"{result.name} holds no scored answer.")
    else:
        low, high = result.interval
        yield Headline(
            "plain",
            f"{percent(result.accuracy)} right",
            f"{result.correct:,} of {many(result.scored, 'scored answer')} on {result.task} "
            f"(95% interval {percent(low)} to {percent(high)}).",
        )
    if result.selected is not None:
        yield from _selected(result)
        return

    facts = [("Run", result.path), ("Engine", engine_line(result.engines))]
    facts.append(
        (
            "Asked",
            f"{many(result.questions, 'question')}, {many(result.passes, 'pass', 'passes')}; scorer {result.scorer}",
        )
    )
    facts.append(
        ("Outcomes", ", ".join(f"{count:,} {name}" for name, count in result.outcomes.items() if count) or "none")
    )
    if result.truncated:
        facts.append(("Token limit", f"{many(result.truncated, 'answer')} ended there"))
    if result.marker:
        facts.append(("Marker", f"{many(result.without_marker, 'answer')} without {result.marker}"))
    if result.flip_rate is not None:
        facts.append(("Flip rate", f"{percent(result.flip_rate)} of questions flip between two passes"))
    if result.retries:
        facts.append(("Retries", f"{result.retries:,}"))
    yield Facts(facts)

    if result.rest:
        first = Score(f"first {result.questions:,}", result.questions, result.scored, result.correct, result.accuracy)
        yield _scores("Questions", [first, result.rest])
    if result.passes > 1:
        yield _scores("Passes", result.by_pass)
    if result.by_subject:
        yield _scores("Subjects", result.by_subject)
    yield from failure_remarks(result.failures, " and were not scored")
    yield from timeout_remarks(result.timeouts)
    yield from map(Remark, [*_hints(result), *result.notes])
    yield _next(result)


def _scores(title: str, scores: list[Score]) -> Table:
    rows = [[short(s.name, 40), f"{s.correct:,}", f"{s.scored:,}", percent(s.accuracy)] for s in scores[:100]]
    return Table(title, ["", "right", "scored", "accuracy"], rows)


def _hints(result: Summary) -> Iterator[str]:
    share = {name: count / max(result.scored, 1) for name, count in result.outcomes.items()}
    if result.unfinished:
        yield (
            f"The run is unfinished: {many(result.unfinished, 'answer')} missing. Short answers come first, "
            "so this score may be high."
        )
    if result.stopped_by_gate:
        yield "This run stopped early, so it covers a random part of its questions."
    if result.cut_by_context:
        yield (
            f"{many(result.cut_by_context, 'answer')} hit the server's context limit before --max-tokens. "
            "Serve a longer context."
        )
    if share["empty"] > 0.05:
        yield (
            f"{percent(share['empty'])} of the answers are empty. An instruct model may end a few-shot completion "
            "at once: try a chat task, or check the stop strings."
        )
    if share["truncated"] > 0.02:
        yield (
            f"{percent(share['truncated'])} of the answers are truncated, which makes the score depend on their "
            "length. Raise --max-tokens."
        )
    if share["loop"] > 0.02:
        yield (
            f"{percent(share['loop'])} of the answers loop. Small models do so by themselves; in a large one, "
            "suspect the kernels or the quantization."
        )
    if share["no_answer"] > 0.1:
        yield (
            f"The scorer found no answer in {percent(share['no_answer'])} of the responses. Read a few with "
            "--outcome no_answer, and check the template and --scorer."
        )


def _next(result: Summary) -> Command:
    if (result.failures or result.unfinished) and (first := result.run.manifest.command) and not result.stopped_by_gate:
        again = first.replace(" --resume", "") + (
            "" if "--out" in first else " " + command("--out", result.path).partition(" ")[2]
        )
        return Command("Ask for what is missing", f"{again} --resume")
    if result.passes > 1 and not result.stopped_by_gate:
        return Command("See what this noise means for CI", command("plan", result.path))
    return Command("Compare it with another run", command("compare", result.path, "OTHER_RUN"))


def _selected(result: Summary) -> Iterator[Block]:
    views = result.selected or []
    if len(views) == 1:
        yield from question(views[0])
        yield from answers(views[0], "Answer")
        return
    rows = [
        [view.question.id, " ".join(answer.outcome for answer in view.answers[:4]), short(_ending(view), 44)]
        for view in views[:_LISTED]
    ]
    yield Table(many(len(views), "question"), ["id", "outcomes", "the answer ends"], rows, (0, 1, 2))
    if len(views) > _LISTED:
        yield Paragraph("--json lists them all.")
    if views:
        yield Command("Read one in full", command("show", result.path, "--question", views[0].question.id))


def _ending(view: QuestionView) -> str:
    answer = next((answer for answer in view.answers if not answer.correct), view.answers[0])
    return answer.error or " ".join((answer.text or "").split())[-44:]


def question(view: QuestionView) -> Iterator[Block]:
    yield Quote(f"Question {view.question.id}", view.question.text)
    yield Quote("Gold answer", view.question.gold)


def answers(view: QuestionView, side: str) -> Iterator[Block]:
    for answer in view.answers:
        title = f"{side}, pass {answer.pass_ + 1}: {answer.outcome}" + (
            f", read as {short(answer.extracted)}" if answer.extracted else ""
        )
        reasoning = f"<think>{answer.reasoning}</think>\n" if answer.reasoning else ""
        text = "(a .baseline file keeps no texts)" if answer.text is None else reasoning + answer.text
        yield Quote(title, answer.error or text)


def written(result: Written) -> Iterator[Block]:
    yield Paragraph(f"Wrote {many(result.questions, 'question')} to {result.path} ({result.bytes / 1000:,.0f} KB).")


def tasks(found: list[Task]) -> Iterator[Block]:
    yield Table(
        "", ["task", "scorer", ""], [[task.name, str(task.scorer), task.description] for task in found], (0, 1, 2)
    )
    yield Command("A task can also be a file of questions, or FILE.py:NAME. Try one", "flipwise run smoke --engine URL")
