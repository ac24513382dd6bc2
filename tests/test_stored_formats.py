"""The samples were written by the first release of each format. Never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest

import flipwise
from tests.conftest import ROOT, cli
from tests.simulated import EXACT, Model

SAMPLES = ROOT / "tests/samples"


@pytest.mark.parametrize("name", ["format-1", "format-1.baseline"])
def test_format_1_opens_whole(serve, name):
    shown = flipwise.show(SAMPLES / name, question="q1")
    assert (shown.questions, shown.passes, shown.scored, shown.correct) == (3, 2, 6, 6)
    assert (shown.engines[0].settings["dtype"], shown.run.manifest.settings.max_tokens) == ("bfloat16", 1024)
    answer = shown.selected[0].answers[1]
    assert answer.text == (None if name.endswith(".baseline") else "Let me think well about it. The answer is 8.")
    assert shown.run.trace(answer).all_candidates()[3][1][1] == pytest.approx(-0.85)
    assert flipwise.gate(SAMPLES / name, serve(Model(EXACT, 3), "sglang").url, full=True).changed is False


def test_a_newer_format_is_refused():
    shutil.copytree(SAMPLES / "format-1", "run")
    shutil.copy(SAMPLES / "format-1.baseline", "a.baseline")
    for run, file in (("run", Path("run/manifest.json")), ("a.baseline", Path("a.baseline"))):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 2}))
        assert "from a newer flipwise" in cli("show", run, code=2).stderr
