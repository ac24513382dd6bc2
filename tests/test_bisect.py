import sys
from dataclasses import replace
from pathlib import Path

import pytest

import flipwise
from benchmarks.bisection import search
from flipwise import InputError
from tests.conftest import ROOT, cli
from tests.fake_server import error
from tests.history import History, free_port
from tests.simulated import EXACT, Model

GOOD, BAD = Model(EXACT, 200), Model(EXACT, 200, drop=0.4)


@pytest.fixture
def base(serve, questions):
    return flipwise.run(questions(200), serve(GOOD).url, logprobs=0, out="base")


def bisect(base, history, **options):
    return flipwise.bisect(base, history.connection, **history.ends, **options)


def test_the_bad_commit_of_a_noisy_engine_is_found_behind_a_shift_of_logits(tmp_path):
    result, culprit = search(1, tmp_path)
    assert result.first_bad == culprit
    assert [step.role for step in result.steps[:2] + result.steps[-2:]] == ["bad end", "good end", "confirm", "confirm"]
    assert "editable install" in result.notes[0]


def test_commits_that_do_not_build_are_skipped_and_the_checkout_is_untouched(base, tmp_path):
    with History(tmp_path / "repo", [GOOD, GOOD, None, None, GOOD, BAD, BAD]) as history:
        (history.repo / "serve.sh").write_text("work in progress")
        before = {path: path.read_bytes() for path in history.repo.rglob("*") if path.is_file()}
        options = [f"--{name}={value}" for name, value in history.ends.items()]
        result = cli(
            "bisect", "base", *options, "--serve=sh serve.sh", f"--engine={history.connection.engine}", "--json"
        )
    assert result.json["first_bad"] == history.commits[5]
    assert "skip" in [step["verdict"] for step in result.json["steps"]]
    assert all("building" in Path(step["run"], "server.log").read_text() for step in result.json["steps"])
    assert before == {path: path.read_bytes() for path in history.repo.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("models", "ending", "suspects"),
    [
        ([GOOD, None, None, BAD, BAD], "range", [1, 2, 3]),
        ([GOOD, BAD, GOOD], "bad end is not worse", []),
        ([BAD, BAD, BAD], "good end is not good", []),
    ],
)
def test_no_commit_is_blamed_without_proof(base, tmp_path, models, ending, suspects):
    with History(tmp_path / "repo", models) as history:
        result = bisect(base, history)
    assert (result.first_bad, result.ending, result.exit_code) == (None, ending, 3)
    assert result.range == [history.commits[index] for index in suspects]
    assert flipwise.to_text(result).startswith("RANGE" if suspects else "STOPPED")


def test_an_interrupted_search_resumes(base, tmp_path):
    def interrupt(event):
        if getattr(event, "text", "").startswith("search"):
            raise KeyboardInterrupt

    with History(tmp_path / "repo", [GOOD] * 5 + [BAD] * 3) as history:
        with pytest.raises(KeyboardInterrupt):
            bisect(base, history, notify=interrupt)
        result = bisect(base, history)
    assert result.first_bad == history.commits[5]
    assert len(list(Path().glob("flipwise-runs/*/step-*"))) == len(result.steps)


def test_a_port_that_answers_and_bad_revisions_are_refused(base, tmp_path, serve):
    history = History(tmp_path / "repo", [GOOD, BAD])
    with pytest.raises(InputError, match="already answers"):
        flipwise.bisect(base, replace(history.connection, engine=serve(GOOD).url), **history.ends)
    for ends, message in [({"good": "--help"}, "no commit"), ({"good": "HEAD", "bad": "HEAD~"}, "ancestor")]:
        with pytest.raises(InputError, match=message):
            flipwise.bisect(base, history.connection, **history.ends | ends)


def test_values_reach_the_command_as_data(base):
    port = free_port()
    Path("serve.py").write_text(
        f"import os, sys, time\nsys.path.insert(0, {str(ROOT)!r})\n"
        "from tests.fake_server import FakeServer\nfrom tests.simulated import EXACT, Model\n"
        f"FakeServer(Model(EXACT, 200, drop=0.4 * (os.environ['FLIPWISE_VALUE'] > 'v2')), port={port}).start()\n"
        "time.sleep(600)\n"
    )
    engine = flipwise.Connection(f"127.0.0.1:{port}", serve=f"{sys.executable} serve.py")
    result = flipwise.bisect(base, engine, values=["v1", "v2; touch ran $(touch ran)", "v3"])
    assert result.first_bad == "v2; touch ran $(touch ran)"
    assert not Path("ran").exists()


def test_an_end_that_does_not_deliver_is_the_engines_fault_and_is_tried_again(base, tmp_path):
    with History(tmp_path / "repo", [lambda ask: error(400), BAD]) as history:
        with pytest.raises(flipwise.EngineError, match="good end"):
            bisect(base, history)
        history.models[0] = GOOD
        assert bisect(base, history).first_bad == history.commits[1]
