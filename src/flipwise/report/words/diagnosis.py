"""The words for a diagnosis."""

from collections.abc import Iterator

from flipwise.analysis.diagnose.diagnosis import Diagnosis
from flipwise.report.blocks import Block, Command, Facts, Headline, Paragraph, Remark, Table
from flipwise.report.words.divergence import divergence
from flipwise.report.words.phrases import command, failure_remarks, many, short, signed

_FAULTS = {
    "batching": (
        "Answers go wrong in a batch, and are fine alone.",
        "Try eager mode, then smaller batches, to find the size at which it starts.",
    ),
    "prefix-cache": ("Answers go wrong when they hit the prefix cache.", "Serve with {no-cache} until it is fixed."),
    "rank": (
        "Answers go wrong on rank {ranks}, and are fine on the others.",
        "Check that rank's device, weights and log.",
    ),
    "decay": (
        "Answers get worse the longer the server runs.",
        "Restart it and gate again; then look for state that outlives a request.",
    ),
    "crosstalk": (
        "Answers carry text from other requests.",
        "Treat it as a data leak. Try {no-cache}, and one request at a time.",
    ),
    "random": (
        "Answers go wrong at random, even alone, cold and pinned.",
        "Look for a race or uninitialised memory; try {deterministic}.",
    ),
    "persistent": (
        "Answers differ in the same way under every control: the weights, a kernel or the template changed.",
        "Check the settings that differ, or find the commit with flipwise bisect.",
    ),
}
_HARMLESS = {
    "batching": "batching",
    "prefix-cache": "prefix cache hits",
    "rank": "the rank that answers",
    "random": "arithmetic that varies from run to run",
    "persistent": "a lasting change in the numerics",
}
_HOW = {
    "batching": "while the server is busy with other requests",
    "prefix-cache": "twice; the second answer goes astray",
    "decay": "to a server that has been in use for a while",
    "crosstalk": "while the server is busy with other requests",
    "random": "several times",
}


def _finding(result: Diagnosis) -> tuple[Headline, str | None]:
    words = {"no-cache": "the prefix cache off", "deterministic": "the engine's deterministic mode", **result.advice}
    words["ranks"] = " and ".join(map(str, result.ranks))
    if faults := [_FAULTS[e.cause] for e in result.experiments if e.status == "fault"]:
        found, steps = (" ".join(part).format_map(words) for part in zip(*faults, strict=True))
        return Headline("bad", "FAULT", found), steps
    if result.fault:
        text = "The candidate run is worse, but no experiment on this engine shows why."
        return Headline(
            "bad", "FAULT", text
        ), "Check that this is the server that made the run, and see the experiments that were not run."
    skipped = " Not every experiment could be run." * any(e.status == "not run" for e in result.experiments)
    if not result.causes:
        return Headline("good", "NO FAULT", f"Replays give the same answers under every control.{skipped}"), None
    text = f"The flips are near ties, tipped by {' and '.join(_HARMLESS[cause] for cause in result.causes)}.{skipped}"
    return Headline("good", "NO FAULT", text), f"For repeatable answers, serve with {words['deterministic']}."


def diagnosis(result: Diagnosis) -> Iterator[Block]:
    headline, next_step = _finding(result)
    yield headline
    if next_step:
        yield Paragraph(next_step)
    comparison = result.comparison
    facts = [
        (
            "Runs",
            f"{signed(comparison.delta or 0)} points, "
            f"{comparison.lost:,} lost and {comparison.gained:,} gained: {comparison.verdict}",
        )
    ]
    for by in dict.fromkeys(part.by for part in result.slices):
        facts.append(
            (f"By {by}", ", ".join(f"{part.name} {signed(part.delta)}" for part in result.slices if part.by == by))
        )
    if comparison.by_subject:
        worst = comparison.by_subject[:3]
        facts.append(
            (
                "By subject",
                ", ".join(f"{s.subject} {signed(s.candidate_accuracy - s.baseline_accuracy)}" for s in worst),
            )
        )
    if shifts := [
        f"{name} {after - before:+,.0f}"
        for name, (before, after) in comparison.outcomes.items()
        if abs(after - before) >= 1
    ]:
        facts.append(("Outcomes", ", ".join(shifts)))
    if comparison.differences:
        facts.append(
            (
                "Settings",
                "; ".join(f"{d.name} {short(d.baseline)} → {short(d.candidate)}" for d in comparison.differences),
            )
        )
    facts.append(("Replayed", f"{many(result.questions, 'question')} in {many(result.requests, 'request')}"))
    if result.with_more_tokens:
        facts.append(
            (
                "More tokens",
                "of the truncated answers, " + ", ".join(f"{n} {how}" for how, n in result.with_more_tokens.items()),
            )
        )
    yield Facts(facts)

    yield Table(
        "Experiments", ["cause", "result", ""], [[e.cause, e.status, e.detail] for e in result.experiments], range(3)
    )
    if rows := [
        [e.cause if not index else "", arm.condition, *(f"{n:,}" for n in (arm.answers, arm.wrong, arm.confident))]
        for e in result.experiments
        if e.status in ("fault", "harmless")
        for index, arm in enumerate(e.arms)
    ]:
        yield Table("Evidence", ["", "", "answers", "wrong", "part confidently"], rows, (0, 1))
    reproduction = result.reproduction
    if first := (reproduction and reproduction.divergence) or next(iter(result.divergences), None):
        yield from divergence(first)
    yield from failure_remarks(result.failures, " and were left out")
    yield from map(Remark, result.notes)
    if reproduction and reproduction.command:
        yield Command(f"To reproduce it, send this {_HOW.get(reproduction.cause, '')}".strip(), reproduction.command)
    elif first:
        yield Command(
            "Read it in full",
            command("compare", comparison.baseline, comparison.candidate, *comparison.options, "--question", first.id),
        )
