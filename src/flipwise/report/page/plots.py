"""The page's plots, as SVG that takes its colours from the page."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from flipwise.analysis.browse import along_send_order
from flipwise.analysis.compare import Comparison
from flipwise.analysis.diagnose.diagnosis import Diagnosis
from flipwise.analysis.drift import Drift
from flipwise.analysis.summary import Summary
from flipwise.report.blocks import one_line
from flipwise.report.words.phrases import short, signed

# Placeholders, which become the page's CSS variables. Shape and label tell series apart, not colour alone.
INK, MUTED, BAND, CANDIDATE, BAD = "#010101", "#020202", "#030303", "#040404", "#050505"
_VARIABLES = {INK: "ink", MUTED: "muted", BAND: "band", CANDIDATE: "accent", BAD: "bad"}
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "flipwise",
    "font.size": 10,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}
_SUBJECTS = 12


class Plot(NamedTuple):
    title: str
    caption: str
    svg: str


def plots(result: Summary | Comparison | Drift | Diagnosis) -> list[Plot]:
    """The first one stands beside the verdict."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        return [Plot(title, caption, _svg(axes)) for title, caption, axes in _drawn(result)]


def _drawn(result: Summary | Comparison | Drift | Diagnosis) -> Iterator[tuple[str, str, Axes]]:
    if isinstance(result, Drift):
        yield "Drift against the floor", "KL in nats a token. It is a lower bound.", _drift_size(result)
        yield "Drift by position", "Mean KL along the answer.", _drift_by_position(result)
        return
    result = result.comparison if isinstance(result, Diagnosis) else result
    names = ["baseline", "candidate"] if isinstance(result, Comparison) else ["this run"]
    if isinstance(result, Comparison):
        caption = "A pass needs the whole bar right of the margin. A fail needs it left of zero."
        yield "Candidate minus baseline", caption, _difference(result)
        if result.evidence:
            yield "Evidence", "The gate stops when either line reaches proof.", _evidence(result.evidence)
        outcomes: dict[str, Sequence[float]] = dict(result.outcomes)
        subjects: dict[str, Sequence[float]] = {
            s.subject: (s.baseline_accuracy, s.candidate_accuracy) for s in result.by_subject[:_SUBJECTS]
        }
    else:
        outcomes = {name: [count] for name, count in result.outcomes.items()}
        lowest = sorted(result.by_subject, key=lambda subject: subject.accuracy or 0)[:_SUBJECTS]
        subjects = {subject.name: [subject.accuracy or 0] for subject in lowest}
    outcomes = {name: counts for name, counts in outcomes.items() if any(counts)}
    if outcomes:
        yield "Outcomes", "", _bars(outcomes, names, "{:,.0f}")
    if subjects:
        caption = f"The worst {_SUBJECTS} of {len(result.by_subject)}." if len(result.by_subject) > _SUBJECTS else ""
        yield "Accuracy by subject", caption, _bars(subjects, names, "{:.0%}")
    if len(bins := along_send_order(result)) > 1:
        yield (
            "Accuracy along the send order",
            "A widening gap means that the server decays with use." * (len(names) > 1),
            _send_order(bins),
        )


def _axes(height: float) -> Axes:
    return Figure(figsize=(4.4, height), layout="constrained").add_subplot()


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2, columnspacing=1, handlelength=1.6)


def _svg(axes: Axes) -> str:
    text = io.StringIO()
    figure: Any = axes.figure
    figure.savefig(text, format="svg", transparent=True, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    svg = text.getvalue()
    svg = re.sub(r"(?s)<defs>\s*<style.*?</defs>| xmlns(:\w+)?=\"[^\"]*\"", "", svg[svg.index("<svg") :])
    return re.sub(r"(?<=: )#0[1-5]0[1-5]0[1-5]", lambda colour: f"var(--{_VARIABLES[colour[0]]})", svg)


def _difference(result: Comparison) -> Axes:
    axes = _axes(1.7)
    low, high = (100 * bound for bound in result.interval)
    margin, delta = -100 * result.margin, 100 * (result.delta or 0)
    noise = 196 * (result.rerun_spread or 0)
    if noise:
        axes.axvspan(-noise, noise, color=BAND, linewidth=0, label="rerun noise")
    axes.axvline(margin, color=BAD, linestyle="--", label="margin")
    axes.axvline(0, color=MUTED, label="no change")
    axes.errorbar(
        [delta],
        [0],
        xerr=[[max(delta - low, 0)], [max(high - delta, 0)]],
        fmt="o",
        color=CANDIDATE,
        linewidth=3,
        capsize=5,
        markersize=9,
    )
    axes.annotate(signed(delta / 100), (delta, 0), (0, 10), textcoords="offset points", ha="center", weight="bold")
    axes.set(yticks=[], ylim=(-1, 1.3), xlabel="points of accuracy")
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.spines["left"].set_visible(False)
    _legend(axes)
    return axes


def _evidence(path: Sequence[tuple[float, float]]) -> Axes:
    axes = _axes(2.4)
    for index, (name, colour, style) in enumerate([("for a pass", CANDIDATE, "-"), ("for a fail", BAD, "--")]):
        axes.plot([0, *(max(point[index], -0.5) for point in path)], color=colour, linestyle=style, label=name)
    axes.axhline(1, color=MUTED, linewidth=1)
    axes.set(xlabel="questions", ylim=(-0.55, 1.2))
    axes.set_yticks([0, 1], ["none", "proof"])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _legend(axes)
    return axes


def _bars(values: dict[str, Sequence[float]], names: Sequence[str], number: str) -> Axes:
    axes = _axes(0.5 + len(values) * (0.14 + 0.16 * len(names)))
    for index, name in enumerate(names):
        places = [row + 0.8 * (index + 0.5) / len(names) - 0.4 for row in range(len(values))]
        look = (
            {"color": CANDIDATE} if index == len(names) - 1 else {"color": BAND, "edgecolor": MUTED, "linewidth": 0.8}
        )
        bars = axes.barh(places, [row[index] for row in values.values()], 0.72 / len(names), label=name, **look)
        axes.bar_label(bars, fmt=number.format, padding=3, fontsize=9)
    axes.set_yticks(range(len(values)), [short(one_line(name), 22) for name in values])
    axes.invert_yaxis()
    axes.margins(x=0.18)
    axes.xaxis.set_visible(False)
    axes.spines["bottom"].set_visible(False)
    if len(names) > 1:
        _legend(axes)
    return axes


def _send_order(bins: Sequence[tuple[float, ...]]) -> Axes:
    axes = _axes(2.4)
    positions, accuracy, *baseline = zip(*bins, strict=True)
    for series in baseline:
        axes.plot(positions, series, "s--", color=MUTED, markersize=4, label="baseline, same questions")
    axes.plot(positions, accuracy, "o-", color=CANDIDATE, markersize=4, label="candidate")
    axes.set(xlabel="place in the send order", ylim=(0, 1.05))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if baseline:
        _legend(axes)
    return axes


def _drift_size(result: Drift) -> Axes:
    sides = [*([result.floor] if result.floor else []), result]
    values: dict[str, Sequence[float]] = {
        "mean": [side.mean_kl for side in sides],
        "99th percentile": [side.p99_kl for side in sides],
    }
    return _bars(values, ["floor", "engine"][-len(sides) :], "{:.2g}")


def _drift_by_position(result: Drift) -> Axes:
    axes = _axes(2.4)
    for side, style, colour, name in ((result.floor, "s--", MUTED, "floor"), (result, "o-", CANDIDATE, "engine")):
        if side:
            middles = [(band.first + band.last) / 2 for band in side.by_position]
            axes.plot(
                middles, [band.mean_kl for band in side.by_position], style, color=colour, markersize=4, label=name
            )
    axes.set(xlabel="token of the answer", ylim=(0, None))
    _legend(axes)
    return axes
