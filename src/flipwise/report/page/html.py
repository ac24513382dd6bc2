"""Puts a result's words, plots and questions into one file that works offline."""

import base64
import gzip
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2
import msgspec

from flipwise.analysis.browse import Entry, entries
from flipwise.analysis.compare import Comparison, Comparisons
from flipwise.analysis.diagnose.diagnosis import Diagnosis
from flipwise.analysis.drift import Drift
from flipwise.analysis.summary import Summary
from flipwise.core.errors import InputError
from flipwise.core.version import __version__
from flipwise.report.blocks import Table, printable
from flipwise.report.page.plots import plots
from flipwise.report.words.comparison import TWO_BY_TWO
from flipwise.report.words.divergence import MEANINGS, gap
from flipwise.report.words.phrases import engine_line
from flipwise.report.words.registry import blocks_for
from flipwise.runs.run import Run

_SHOWN_OTHERWISE = ("Outcomes", "Subjects that lost most", "Flips", "Worst tokens", TWO_BY_TWO)
"""Tables that the page replaces with a plot, or with a list that opens."""


def to_html(result: Summary | Comparison | Comparisons | Drift | Diagnosis) -> str:
    if not isinstance(result, Summary | Comparison | Comparisons | Drift | Diagnosis):
        raise InputError("There is a page for show, compare, gate, drift and diagnose only.")
    assets = files(__package__)
    script = assets.joinpath("page.js").read_text("utf-8")
    headline, *blocks = blocks_for(result)
    shown: Any = result.comparison if isinstance(result, Diagnosis) else result
    if isinstance(result, Comparisons):  # the table covers all of them, and the rest of the page the lowest
        shown = min(result.candidates, key=lambda one: one.delta or 0)
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.from_string(assets.joinpath("page.html").read_text("utf-8")).render(
        headline=headline,
        blocks=[
            (type(b).__name__, b) for b in blocks if not (isinstance(b, Table) and b.title.startswith(_SHOWN_OTHERWISE))
        ],
        words_first=isinstance(result, Diagnosis | Comparisons),
        comparison=shown if isinstance(shown, Comparison) else None,
        several=isinstance(result, Comparisons),
        plots=plots(shown),
        worst=result.worst if isinstance(result, Drift) else None,
        questions=None if isinstance(result, Drift) else _packed(entries(shown)),
        origins=[(name, dict(_origin(run))) for name, run in _runs(shown)],
        version=__version__,
        style=assets.joinpath("page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _runs(result: Summary | Comparison | Drift) -> list[tuple[str, Run]]:
    if isinstance(result, Comparison):
        return list(zip(("Baseline", "Candidate"), result.runs, strict=True))
    return [("Baseline" if isinstance(result, Drift) else "Run", result.run)]


def _origin(run: Run) -> Iterator[tuple[str, str]]:
    manifest = run.manifest
    settings = msgspec.to_builtins(manifest.settings) or manifest.source_settings
    server = manifest.engines[0].settings if manifest.engines else {}
    yield "Run", f"{run.path}, made {manifest.created}" + (f" from {manifest.source}" if manifest.source else "")
    yield "Engine", engine_line(manifest.engines)
    yield "Task", f"{manifest.task}, scorer {manifest.scorer}"
    if not manifest.source:
        order = f"random, seed {manifest.order_seed}" if manifest.order == "random" else "as in the file"
        yield "Send order", f"{order}; {manifest.concurrency} at once"
    for name, values in (("Request", settings), ("Server", server)):
        if stated := [f"{key}={value!r}" for key, value in values.items() if value not in (None, (), [], {})]:
            yield name, ", ".join(stated)
    if manifest.command:
        yield "Command", manifest.command


def _packed(found: list[Entry]) -> str:
    """Compressed, since few-shot prompts repeat. As base64, no text in it can end its element."""
    rows = []
    for entry in found:
        row = msgspec.to_builtins(entry)
        if divergence := entry.divergence:
            row["divergence"] |= {
                "meaning": MEANINGS[divergence.kind],
                "leads": [gap(divergence.baseline), gap(divergence.candidate)],
            }
        rows.append(row)
    return base64.b64encode(gzip.compress(msgspec.json.encode(rows), 4, mtime=0)).decode()
