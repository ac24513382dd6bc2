"""The words for a comparison or a gate: the verdict, and what lies behind it."""

from collections.abc import Iterator

from flipwise.analysis.compare import Comparison
from flipwise.report.blocks import Block, Command, Facts, Paragraph, Remark, Table
from flipwise.report.words.divergence import divergence
from flipwise.report.words.phrases import (
    amount,
    command,
    failure_remarks,
    many,
    percent,
    short,
    signed,
    timeout_remarks,
)
from flipwise.report.words.summary import answers, question
from flipwise.report.words.verdict import change_phrase, headline, what_would_settle

TWO_BY_TWO = "Question by question"
_FLIPS, _SUBJECTS = 5, 5
_PARTING = {"near tie": "at a near tie", "confident": "confidently", "broken": "at broken logprobs"}


def comparison(result: Comparison) -> Iterator[Block]:
    yield headline(result)
    if result.question:
        yield from question(result.question.candidate)
        yield from answers(result.question.baseline, "Baseline")
        yield from answers(result.question.candidate, "Candidate")
        if result.question.divergence:
            yield from divergence(result.question.divergence)
        return

    yield Facts(list(_facts(result)))
    yield Table(
        TWO_BY_TWO,
        ["", "candidate right", "candidate wrong"],
        [
            ["baseline right", f"{result.both_right:,}", f"{result.lost:,} lost"],
            ["baseline wrong", f"{result.gained:,} gained", f"{result.both_wrong:,}"],
        ],
    )
    if result.verdict == "inconclusive" and getattr(result, "fail_on", "worse") == "worse":
        yield Paragraph(what_would_settle(result))
    yield from _details(result)
    yield from failure_remarks(result.failures, ", and count against either verdict")
    yield from timeout_remarks(result.timeouts)
    if result.unfinished:
        yield Remark(
            f"The candidate is unfinished, with {many(result.unfinished, 'answer')} to go. Finish it with run --resume."
        )
    if result.left_out:
        yield Remark(f"Left out {many(result.left_out, 'question')} that the baseline never answered.")
    yield from map(Remark, result.notes)
    yield from _next(result)


def _facts(result: Comparison) -> Iterator[tuple[str, str]]:
    for side, run, accuracy in zip(
        ("Baseline", "Candidate"), result.runs, (result.baseline_accuracy, result.candidate_accuracy), strict=True
    ):
        passes = f", {run.manifest.passes} passes" if run.manifest.passes > 1 else ""
        yield side, f"{percent(accuracy)}  {run.name}{passes}"
    if result.delta is not None and result.undelivered <= result.questions / 2:
        low, high = result.interval
        name = "McNemar p" if result.test == "fixed" and result.passes == (1, 1) else "p"
        yield (
            "Difference",
            f"{signed(result.delta)} points (interval {signed(low)} to {signed(high)}), {name} = {result.p_value:.2g}",
        )
    asked = f"{result.questions:,} of {result.task}"
    if (requests := getattr(result, "requests", None)) is not None:
        asked = (
            f"{result.questions:,} of the {getattr(result, 'total_questions', 0):,} in {result.task}; "
            f"{many(requests, 'request')} sent"
        )
    yield (
        "Questions",
        asked + {"fixed": "", "sequential": "; sequential test", "second pass": "; a second pass decided"}[result.test],
    )
    if result.baseline_flip_rate is not None:
        yield "Rerun noise", f"{percent(result.baseline_flip_rate)} of questions flip between baseline passes"
    kinds = ", ".join(f"{count:,} {_PARTING[kind]}" for kind, count in result.divergences.items() if kind in _PARTING)
    yield "Texts", f"{result.texts_differ:,} differ" + (f"; they part: {kinds}" if kinds else "")
    yield "Changed", change_phrase(result.change)


def _details(result: Comparison) -> Iterator[Block]:
    if result.flips:
        shown = result.flips[:_FLIPS]
        rows = [
            [
                short(flip.id, 26),
                flip.kind,
                _answer(flip.baseline_outcome, flip.baseline_answer),
                _answer(flip.candidate_outcome, flip.candidate_answer),
                flip.divergence or "",
            ]
            for flip in shown
        ]
        title = f"Flips: the worst {len(shown)} of {len(result.flips):,}" if len(result.flips) > _FLIPS else "Flips"
        yield Table(
            title,
            ["id", "", "baseline", "candidate", "parts at" if any(row[4] for row in rows) else ""],
            rows,
            range(5),
        )
    shifted = {name: counts for name, counts in result.outcomes.items() if any(counts)}
    if any(before != after for before, after in shifted.values()):
        yield Table(
            "Outcomes",
            ["", "baseline", "candidate"],
            [[name, *map(amount, counts)] for name, counts in shifted.items()],
        )
    if result.cut_off and result.flips:
        gather = (
            result.cut_off_flips / len(result.flips) > 2 * result.cut_off / result.questions
            and result.cut_off_flips > 2
        )
        yield Paragraph(
            f"Truncated or looping answers are in {result.cut_off:,} of the {result.questions:,} questions, and in "
            f"{result.cut_off_flips:,} of the {len(result.flips):,} flips{', so flips gather there' if gather else ''}."
        )
    if worst := [s for s in result.by_subject[:_SUBJECTS] if s.candidate_accuracy < s.baseline_accuracy]:
        rows = [
            [short(s.subject, 36), f"{s.questions:,}", percent(s.baseline_accuracy), percent(s.candidate_accuracy)]
            for s in worst
        ]
        yield Table("Subjects that lost most", ["", "questions", "baseline", "candidate"], rows)
    if result.differences:
        rows = [
            [d.name, *(short(value if value is None else str(value)[-48:], 48) for value in (d.baseline, d.candidate))]
            for d in result.differences
        ]
        yield Table("Settings that differ", ["", "baseline", "candidate"], rows, range(3))


def _answer(outcome: str, extracted: str | None) -> str:
    return short(extracted, 16) if outcome in ("correct", "wrong") and extracted else outcome


def _next(result: Comparison) -> Iterator[Block]:
    paths = result.baseline, result.candidate
    if result.weak_baseline:
        yield Command("See what goes wrong in the baseline", command("show", result.baseline))
    if result.flips:
        yield Command("Read a flip", command("compare", *paths, *result.options, "--question", result.flips[0].id))
    engines = [engine.address for engine in result.runs[1].manifest.engines if engine.address.startswith("http")]
    if engines and result.texts_differ and (result.verdict != "pass" or result.changed):
        options = [option for option in result.options if option.startswith("--allow")]
        options += ["--common"] * (result.runs[0].questions.keys() != result.runs[1].questions.keys())
        options += [part for address in engines for part in ("--engine", address)]
        yield Command("Find the cause", command("diagnose", *paths, *options))
    elif not result.flips:
        yield Command("Browse every answer", command("compare", *paths, *result.options, "--html", "report.html"))
