"""The sentences of a verdict, which every output shares."""

from flipwise.analysis.change import Change
from flipwise.analysis.compare import Comparison
from flipwise.report.blocks import Headline, Tone
from flipwise.report.words.phrases import many, points, short

TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "unsure"}


def headline(result: Comparison) -> Headline:
    if result.verdict != "fail" and (result.undelivered or getattr(result, "gave_up", None)):
        if reason := getattr(result, "gave_up", None):
            return Headline("unsure", "UNDELIVERED", f"The engine stopped delivering: {short(reason, 200)}")
        so_far = "show no drop beyond the margin" if result.verdict == "pass" else "settle nothing"
        text = f"The engine left {many(result.undelivered, 'request')} unanswered. The answers that came {so_far}."
        return Headline("unsure", "UNDELIVERED", text)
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
    if result.verdict == "fail" and result.test == "sequential":  # stopping at the first proof overstates a drop
        return f"The candidate is worse: {points(result.delta or 0)} down on the {result.questions:,} questions asked."
    if result.verdict == "fail":
        return f"The candidate is worse, by about {points(result.delta or 0)}."
    if result.verdict == "pass":
        if high < 0:
            return f"The candidate is worse, but by less than the margin of {margin}."
        return f"The candidate is not worse: a drop of {margin} or more is ruled out."
    if result.weak_baseline:
        return "The baseline gets too few questions right to show a drop."
    return f"No drop is proven, but one of up to {points(low)} is not ruled out; the margin is {margin}."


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
    quiet = "no" if change.ratio is None else f"no: {size}"
    if change.reason == "identical":
        quiet = "no: the outputs are identical"
    if change.ratio_at_most:
        return f"{quiet}; above {change.ratio_at_most:,.2f}× is ruled out"
    if change.share_at_most:
        return f"{quiet}; a change to over {change.share_at_most:.1%} of questions is ruled out"
    return quiet


def what_would_settle(result: Comparison) -> str:
    if result.weak_baseline:
        return "Use a task on which the model does better."
    ways = []
    if result.undelivered or result.unfinished:
        ways.append("the missing answers")
    if result.questions_needed and result.questions_needed > result.questions:
        ways.append(f"about {float(f'{result.questions_needed - result.questions:.2g}'):,.0f} more questions")
    if result.passes_needed:
        ways.append(f"about {result.passes_needed} passes a side, if the flips are rerun noise")
    return f"To settle it, it would take {', or '.join(ways or ['more questions or a wider --margin'])}."
