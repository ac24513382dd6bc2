"""Whatever is done to a file, reading it gives a result or one of flipwise's own errors."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import flipwise
from flipwise import InputError
from flipwise.core.trace import Trace
from flipwise.core.types import Question
from flipwise.runs.records import Answer, Manifest
from flipwise.runs.run import Run
from flipwise.runs.writer import RunWriter
from tests.conftest import ROOT
from tests.evaluator_files import WRITERS

SAMPLES = ROOT / "tests/samples"
MAKERS = WRITERS | {
    "run folder": lambda folder: shutil.copytree(SAMPLES / "format-1", folder),
    "baseline": lambda folder: (folder.mkdir(), shutil.copy(SAMPLES / "format-1.baseline", folder)),
    "csv": lambda folder: flipwise.export(SAMPLES / "format-1", folder / "rows.csv"),
}
ODD_VALUES = [None, True, 0, -1, 2, 10**30, 1.5, float("nan"), "", "x", "\ud800", [], [[]], [None], {}, {"a": 1}]


def with_one_value_changed(value, draw):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    if not keys or not draw(st.integers(0, 7)):
        return draw(st.sampled_from(ODD_VALUES))
    key = draw(st.sampled_from(keys))
    if draw(st.integers(0, 7)):
        value[key] = with_one_value_changed(value[key], draw)
    else:
        del value[key]
    return value


def damage(path, draw):
    content = path.read_bytes()
    if path.suffix in (".json", ".jsonl", ".baseline") and draw(st.integers(0, 3)):
        documents = content.splitlines() if path.suffix == ".jsonl" else [content]
        index = draw(st.integers(0, len(documents) - 1))
        documents[index] = json.dumps(with_one_value_changed(json.loads(documents[index]), draw)).encode()
        path.write_bytes(b"\n".join(documents) + b"\n")
    else:
        start = draw(st.integers(0, len(content)))
        path.write_bytes(content[:start] + draw(st.binary(max_size=4)) + content[start + draw(st.integers(0, 40)) :])


@pytest.mark.parametrize("kind", MAKERS)
@given(data=st.data())
def test_a_damaged_result_never_crashes_its_reader(kind, data):
    with tempfile.TemporaryDirectory() as scratch:
        MAKERS[kind](folder := Path(scratch, "results"))
        file = data.draw(st.sampled_from(sorted(path for path in folder.rglob("*") if path.is_file())))
        damage(file, data.draw)
        with suppress(InputError):
            shown = flipwise.show(file if kind == "baseline" else folder)
            assert shown.correct <= shown.scored <= shown.questions * shown.passes
            for result in (shown, flipwise.compare(shown.run, shown.run)):
                assert flipwise.to_text(result) and json.loads(flipwise.to_json(result))


@given(
    st.lists(st.tuples(st.text(), st.lists(st.integers(0, 2**31 - 1), max_size=5)), min_size=1, max_size=8), st.data()
)
def test_a_run_cut_at_any_byte_holds_exactly_its_whole_lines(answers, data):
    with tempfile.TemporaryDirectory() as scratch:
        with RunWriter(folder := Path(scratch)) as writer:
            writer.begin(Manifest(task="t", scorer="s"), [Question(str(n), "p", "g") for n in range(len(answers))])
            for n, (text, tokens) in enumerate(answers):
                writer.append(Answer(id=str(n), pass_=0, position=n, outcome="wrong", text=text), Trace.of(tokens))
        stored = (folder / "answers.jsonl").read_bytes()
        kept = stored[: data.draw(st.integers(0, len(stored)))]
        (folder / "answers.jsonl").write_bytes(kept)
        run = Run(folder)
        found = [(run.answer(record).text, (run.trace(record) or Trace(b"")).ids) for record in run.records]
        assert found == answers[: kept.count(b"\n")]


@pytest.mark.parametrize("field", ["trace_positions", "concurrency"])
@pytest.mark.parametrize("value", [0, -1])
def test_a_manifest_with_an_impossible_count_is_refused(field, value):
    manifest = shutil.copytree(SAMPLES / "format-1", Path("run")) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {field: value}))
    with pytest.raises(InputError, match=field):
        flipwise.show("run")
