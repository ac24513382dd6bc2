"""Files that were made to exhaust or subvert their reader, under caps on memory and CPU time."""

import base64
import json
import os
import resource
import zlib
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import flipwise
from flipwise import InputError
from flipwise.core.limits import DOCUMENT_BYTES, LINE_BYTES
from tests.conftest import cli, plain_file, read_rows, write_rows
from tests.evaluator_files import inspect_archive
from tests.simulated import right


def refusal(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return cli(*arguments, code=2, preexec_fn=cap).stderr


def test_an_archive_that_expands_too_far():
    inspect_archive(Path("bomb"), [b" " * (LINE_BYTES + 1)])
    assert "expands past the limit" in refusal("show", "bomb")
    # The same archive, lying about the size of its member.
    size = (LINE_BYTES + 1).to_bytes(4, "little")
    Path("bomb/log.eval").write_bytes(Path("bomb/log.eval").read_bytes().replace(size, (99).to_bytes(4, "little")))
    assert "not a whole Inspect log" in refusal("show", "bomb")


def test_a_parquet_file_that_expands_too_far():
    prompts = pyarrow.DictionaryArray.from_arrays([0] * 100_000, ["x" * 2**20])
    table = pyarrow.table({"prompt": prompts, "gold": ["1"] * 100_000})
    pyarrow.parquet.write_table(table, "bomb.parquet", store_schema=False, dictionary_pagesize_limit=2**22)
    assert "expands past the limit" in refusal("slice", "bomb.parquet", "--out", "s.jsonl")


@pytest.mark.parametrize("name", ["deep.json", "deep.jsonl", "deep.baseline"])
def test_deep_nesting(name):
    Path(name).write_text("[" * 1_000_000)
    assert "nested too deeply" in refusal("show", name)


@pytest.mark.parametrize("name", ["huge.jsonl", "huge.csv", "huge.baseline"])
def test_a_huge_line(name):
    Path(name).write_text('{"prompt": "')
    os.truncate(name, 4 * DOCUMENT_BYTES)
    assert "over the limit" in refusal("show", name)


def test_a_baseline_with_endless_traces_or_passes():
    document = json.loads(Path(flipwise.export(plain_file("a.jsonl", [1, 0]), "a.baseline")).read_text())
    bomb = base64.b64encode(zlib.compress(b"\x91\x81\xa6tokens\xc6\x20\0\0\0" + bytes(2**27), 1)).decode()
    for change in ({"traces": [["q0", bomb]]}, {"manifest": document["manifest"] | {"passes": 10**9}}):
        Path("b.baseline").write_text(json.dumps(document | change))
        assert "damaged" in refusal("show", "b.baseline")


def test_names_in_a_stored_run_are_never_paths(serve, questions, tmp_path):
    url = serve(right).url
    flipwise.run(questions(3), url, out="run")
    manifest = json.loads(Path("run/manifest.json").read_text())
    Path("run/manifest.json").write_text(json.dumps(manifest | {"task": "../../outside/x", "label": "/etc/x"}))
    assert Path(flipwise.gate("run", url).candidate).parent == Path("flipwise-runs")
    write_rows("elsewhere.jsonl", read_rows("run/answers.jsonl"))
    Path("run/answers.jsonl").unlink()
    Path("run/answers.jsonl").symlink_to(tmp_path / "elsewhere.jsonl")
    with pytest.raises(InputError, match="is a link"):
        flipwise.show("run")
