"""`demo`: a small model against a copy with rounded weights, with no server."""

from pathlib import Path

from flipwise.analysis.commands import run
from flipwise.analysis.compare import Comparison, compare
from flipwise.core.events import Note, Notify, silent
from flipwise.engines.options import Connection
from flipwise.runs.writer import new_folder

MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
BITS = 4


def demo(*, out: str | Path | None = None, notify: Notify = silent) -> Comparison:
    """Run SmolLM2-135M-Instruct on `smoke`, then with its weights rounded to 4 bits, and compare."""
    folder = Path(out) if out else new_folder("demo")
    notify(Note(f"Asking {MODEL} 200 sums."))
    original = run("smoke", MODEL, out=folder / "original", label="original", notify=notify)
    notify(Note(f"Asking a copy whose weights are rounded to {BITS} bits."))
    copy = Connection(MODEL, engine_args={"round_bits": BITS})
    return compare(original, run("smoke", copy, out=folder / f"{BITS}-bit", label=f"{BITS}-bit", notify=notify))
