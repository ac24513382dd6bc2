"""Runs the manual's examples. Port 30000 is a running fake server, and port 8000 one that serve.sh starts."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.conftest import ROOT
from tests.history import History, free_port
from tests.simulated import knows_gsm8k

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SERVE = """#!{python}
import time
from tests.fake_server import FakeServer
from tests.simulated import knows_gsm8k
FakeServer(lambda ask: knows_gsm8k(ask.prompt), "sglang", port={port}).start()
time.sleep(600)
"""
# Verdicts are results too. Only bad input and an engine that does not deliver are errors.
PRELUDE = 'set -e; flipwise() { command flipwise "$@" || [[ $? = [13] ]]; }\n'


def examples(page):
    fences = (token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence")
    return [(fence.info, fence.content) for fence in fences if fence.info in ("sh", "python")]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, data, serve, tmp_path, monkeypatch):
    url, port = serve(lambda ask: knows_gsm8k(ask.prompt), "sglang").url, free_port()
    Path("serve.sh").write_text(SERVE.format(python=sys.executable, port=port))
    Path("serve.sh").chmod(0o755)
    History(tmp_path / "sglang", [None, None]).git("tag", "v0.5.0", "HEAD~")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [ROOT, ROOT / "tests/fake_vllm"])))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for language, code in examples(page):
        code = code.replace("http://localhost:30000", url).replace("localhost:8000", f"127.0.0.1:{port}")
        if language == "sh":
            command = ["bash", "-c", PRELUDE + code]
        else:
            named = re.match(r"# (\w+\.py)", code)
            (file := Path(named[1] if named else "example.py")).write_text(code)
            command = ["pytest" if re.search("def test_|TestCase", code) else "python", file]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).is_file()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", (page.parent / target).read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
