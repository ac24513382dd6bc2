"""The words for a verdict."""

from collections.abc import Iterator

from flipwise.analysis.change import Change
from flipwise.analysis.compare import Comparison, Comparisons
from flipwise.report.blocks import Block, Command, Facts, Headline, Paragraph, Remark, Table, Tone
from flipwise.report.words.divergence import divergence
from flipwise.report.words.phrases import (
    amount,
    command,
    failure_remarks,
    many,
    percent,
    points,
    short,
    signed,
    timeout_remarks,
)
from flipwise.report.words.summary import answers, question

TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "unsure"}
TWO_BY_TWO = "Question by question"
_FLIPS, _SUBJECTS = 5, 5
_PARTING = {"near tie": "at a near tie", "confident": "confidently", "broken": "at broken logprobs"}


def headline(result: Comparison) -> Headline:
    if result.verdict != "fail" and (result.undelivered or getattr(result, "gave_up", None)):
        so_far = (
            "The others show no drop beyond the margin." if result.verdict == "pass" else "The others are inconclusive."
        )
        return Headline(
            "unsure", "UNDELIVERED", f"The engine left {many(result.undelivered, 'request')} unanswered. {so_far}"
        )
    return Headline(TONES[result.verdict], result.verdict.upper(), _sentence(result))


def _sentence(result: Comparison) -> str:
    margin, (low, high) = points(result.margin), result.interval
    if getattr(result, "fail_on", None) == "changed" and not (result.verdict == "fail" and not result.changed):
        if result.verdict == "inconclusive":
            return "It cannot be told whether the numerics changed."
        return (
            "The numerics changed. That alone does not mean worse."
            if result.changed
            else "No change beyond rerun noise."
        )
    if result.verdict == "fail":
        return f"The candidate is worse, by about {points(result.delta or 0)}."
    if result.verdict == "pass":
        if high < 0:
            return f"The candidate is slightly worse, but by less than the margin of {margin}."
        return f"The candidate is not worse: a drop of {margin} or more is ruled out."
    if result.weak_baseline:
        return "The baseline gets too few questions right to show a drop."
    return f"No drop is proven, but one of up to {points(low)} is not ruled out; the margin is {margin}."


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
        yield Paragraph(_what_would_settle(result))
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
    if result.delta is not None:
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


def change_phrase(change: Change) -> str:
    measure = "logprobs drift" if change.basis == "logprobs" else "answers part"
    size = (
        f"{measure} {change.ratio:,.1f}× as much as between baseline passes"
        if change.ratio is not None
        else f"{measure}, while the baseline's passes agree"
    )
    if change.reason == "broken logprobs":
        return (
            f"{'yes' if change.changed else 'cannot tell'}: "
            f"{many(change.broken, 'answer')} with NaN or infinite logprobs"
        )
    if change.reason == "beyond noise":
        return f"yes: {size} (changed does not mean worse)"
    if change.reason == "one pass":
        return "cannot tell: add a baseline pass to measure its noise"
    if change.reason == "too few questions":
        return "cannot tell from so few questions"
    quiet = (
        "no: the outputs are identical"
        if change.reason == "identical"
        else f"no: {size}"
        if change.ratio is not None
        else "no"
    )
    if change.ratio_at_most:
        return f"{quiet}; above {change.ratio_at_most:,.2f}× is ruled out"
    if change.share_at_most:
        return f"{quiet}; a change to over {change.share_at_most:.1%} of questions is ruled out"
    return quiet


def _what_would_settle(result: Comparison) -> str:
    if result.weak_baseline:
        return f"Use a task on which the model does better. To see what goes wrong: {command('show', result.baseline)}"
    ways = []
    if result.undelivered or result.unfinished:
        ways.append("the missing answers")
    if result.questions_needed and result.questions_needed > result.questions:
        ways.append(f"about {float(f'{result.questions_needed - result.questions:.2g}'):,.0f} more questions")
    if result.passes_needed:
        ways.append(f"about {result.passes_needed} passes a side, if the flips are rerun noise")
    return f"To settle it, it would take {', or '.join(ways or ['more questions or a wider --margin'])}."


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
            f"Truncated or looping answers are in {result.cut_off / result.questions:.0%} of the questions, and in "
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
    if result.flips:
        yield Command("Read a flip", command("compare", *paths, *result.options, "--question", result.flips[0].id))
    engines = [engine.address for engine in result.runs[1].manifest.engines if engine.address.startswith("http")]
    if engines and (result.verdict != "pass" or result.changed):
        options = [part for address in engines for part in ("--engine", address)]
        yield Command("Find the cause", command("diagnose", *paths, *options))
    elif not result.flips:
        yield Command("Browse every answer", command("compare", *paths, *result.options, "--html", "report.html"))


def comparisons(result: Comparisons) -> Iterator[Block]:
    found = result.candidates
    words = [headline(one).word for one in found]
    word = result.verdict.upper() if result.verdict == "fail" or "UNDELIVERED" not in words else "UNDELIVERED"
    tally = ", ".join(f"{words.count(name)} {name.lower()}" for name in dict.fromkeys(words))
    yield Headline(
        TONES.get(word.lower(), "unsure"), word, f"{len(found)} candidates against {found[0].runs[0].name}: {tally}."
    )
    rows = [
        [
            one.runs[1].name[-24:],
            name.lower(),
            percent(one.candidate_accuracy),
            signed(one.delta or 0),
            " to ".join(map(signed, one.interval)),
            f"{one.lost}/{one.gained}",
            {True: "yes", False: "no", None: "?"}[one.changed],
        ]
        for one, name in zip(found, words, strict=True)
    ]
    yield Table(
        f"Baseline {percent(found[0].baseline_accuracy)}",
        ["", "verdict", "right", "points", "interval", "lost/ gained", "changed"],
        rows,
        (0, 1),
    )
    yield Paragraph(
        f"Verdicts and intervals are corrected for {len(found)} candidates (Bonferroni). "
        f"The margin is {points(found[0].margin)}."
    )
    worst = min(found, key=lambda one: one.delta or 0)
    yield Command("Look at the lowest", command("compare", worst.baseline, worst.candidate, *worst.options))
