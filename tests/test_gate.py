import asyncio
import json
from pathlib import Path

import numpy as np
import pytest

import flipwise
from flipwise import Connection, InputError
from flipwise.tasks.registry import load_task
from flipwise.tasks.task import Selection
from tests.conftest import cli, plain_file, read_rows, write_rows
from tests.fake_server import error
from tests.simulated import EXACT, NOISY, Model, index_of, right


@pytest.fixture
def baseline(serve, questions):
    return flipwise.run(questions(600), Connection(serve(Model(EXACT, 600)).url, concurrency=16), repeats=2, out="base")


def test_an_unchanged_engine_passes_early_with_the_baselines_settings(serve, baseline):
    server = serve(Model(EXACT, 600))
    result = cli("gate", "base", "--engine", server.url, "--out", "gate", "--json").json
    assert (result["verdict"], result["changed"]) == ("pass", False)
    assert result["questions"] <= len(server.asks) <= result["requests"] < 150
    assert server.peak <= 16
    assert cli("show", "gate", "--json").json["stopped_by_gate"]


def test_a_stopped_run_is_always_judged_as_the_gate_judged_it(serve, baseline):
    result = flipwise.gate(baseline, serve(Model(EXACT, 600, drop=0.3)).url, out="gate")
    assert (result.verdict, result.exit_code) == ("fail", 1)
    assert result.requests < 100
    copies = [flipwise.export("gate", name) for name in ("g.jsonl", "g.csv", "g.parquet")]
    for run in ["gate", flipwise.rescore("gate", "number", "again"), *copies]:
        again = flipwise.compare(baseline, run)
        assert (again.test, again.questions, again.interval) == ("sequential", result.questions, result.interval)
    with pytest.raises(InputError, match="stopped early"):
        flipwise.export("gate", "gate.baseline")


def test_full_asks_everything(serve, baseline):
    result = flipwise.gate(baseline, serve(Model(EXACT, 600)).url, full=True)
    assert (result.verdict, result.requests, result.test) == ("pass", 600, "fixed")


def test_wrong_answers_that_come_late_get_no_pass(serve, baseline):
    healthy = Model(EXACT, 600)

    async def slow_when_wrong(ask):
        if index_of(ask.prompt) % 8:
            return healthy(ask)
        await asyncio.sleep(0.2)
        return "The answer is 0."

    assert flipwise.gate(baseline, Connection(serve(slow_when_wrong).url, concurrency=600)).verdict == "fail"


def test_wrong_answers_that_fail_get_no_pass(serve, baseline):
    healthy = Model(EXACT, 600)
    server = serve(lambda ask: healthy(ask) if index_of(ask.prompt) % 8 else error(500))
    result = flipwise.gate(baseline, Connection(server.url, retries=0))
    assert (result.verdict, result.exit_code) == ("inconclusive", 4)


def test_a_second_pass_decides_when_the_questions_run_out(serve, questions):
    base = flipwise.run(questions(150), serve(Model(NOISY, 150)).url, repeats=2, logprobs=0)
    notes = []
    result = flipwise.gate(base, serve(Model(NOISY, 150, shift=1e-9)).url, margin="1%", notify=notes.append)
    assert "cannot give a pass" in notes[0].text
    assert (result.test, result.requests, result.questions) == ("second pass", 300, 150)
    assert flipwise.compare(base, result.candidate, margin="1%").interval == result.interval


def test_the_margin_that_is_said_to_help_does(serve, questions):
    url = serve(right).url
    base = flipwise.run(questions(30), url, repeats=2)
    margin = flipwise.gate(base, url).notes[0].rpartition("--margin ")[2].rstrip(".")
    assert flipwise.gate(base, url, margin=margin).verdict == "pass"


def test_a_weak_baseline_is_announced_and_never_passes(serve, questions):
    url = serve(lambda ask: "").url
    done = cli("gate", flipwise.run(questions(300), url).path, "--engine", url, code=3)
    assert "too little to lose" in done.stderr and "\n  flipwise show flipwise-runs/" in done.stdout


def test_a_baseline_file_is_small_diffs_by_line_and_stands_in_for_the_run(serve, data, monkeypatch):
    asked = load_task("gsm8k", Selection()).questions
    script = {question.prompt: question.gold for question in asked}
    url = serve(lambda ask: script[ask.prompt]).url
    run = flipwise.run("gsm8k", url, repeats=4, logprobs=0, out="run")
    assert flipwise.export(run, "a.baseline").bytes < 150_000
    assert flipwise.gate("a.baseline", url).verdict == "pass"

    answers = read_rows("run/answers.jsonl")
    write_rows("run/answers.jsonl", [answers[0] | {"outcome": "wrong"}, *answers[1:]])
    before, after = (
        Path(name).read_text().splitlines() for name in ("a.baseline", flipwise.export("run", "b.baseline"))
    )
    assert sum(a != b for a, b in zip(before, after, strict=True)) == 1

    rows = read_rows(data / "gsm8k/test.jsonl")
    edited = write_rows("edited.jsonl", [rows[0] | {"question": "Other?"}, *rows[1:]])
    with pytest.raises(InputError, match="such as gsm8k-0"):
        flipwise.gate("a.baseline", url, data=edited)
    monkeypatch.delenv("FLIPWISE_DATA")
    assert flipwise.plan("b.baseline").flip_rate == flipwise.plan("run").flip_rate > 0


def test_a_baseline_file_carries_the_users_own_questions(serve, baseline, questions):
    flipwise.export(baseline, "own.baseline")
    questions(600).unlink()
    assert flipwise.gate("own.baseline", serve(Model(EXACT, 600, drop=0.3)).url).verdict == "fail"


def test_a_stored_scorer_name_is_never_imported(serve, baseline):
    Path("evil.py").write_text("open('ran', 'w')\ntask = lambda response, gold: True")
    document = json.loads(Path(flipwise.export(baseline, "a.baseline")).read_text())
    for field in ("scorer", "task"):
        edited = document | {"manifest": document["manifest"] | {field: "evil.py:task"}, "questions": []}
        Path("b.baseline").write_text(
            json.dumps(edited if field == "task" else edited | {"questions": document["questions"]})
        )
        with pytest.raises(InputError, match="not built in"):
            flipwise.gate("b.baseline", serve(right).url)
    assert not Path("ran").exists()


def test_plans_threshold_and_cost_hold_against_the_truth():
    rng, failures = np.random.default_rng(0), []
    for _ in range(4):
        chances = NOISY.chances(rng, 1314)
        plan = flipwise.plan(plain_file("base.jsonl", *rng.binomial(1, chances, (4, 1314))), limit=200, threshold=0.9)
        reruns = rng.binomial(1, chances, (1000, 1314))
        failures += [(reruns[:, : t.questions].mean(1) < t.safe).mean() for t in plan.thresholds]
        assert plan.flip_rate == pytest.approx(0.128, abs=0.02)
        assert 450 < plan.expected_requests < 800
        assert plan.threshold == plan.thresholds[1].safe > plan.thresholds[1].accuracy - 0.07
        assert plan.thresholds[0].in_use_fails == 1
    assert np.mean(failures) <= 0.01
    assert "safe" in cli("plan", "base.jsonl").stdout
    assert "one pass" in cli("plan", plain_file("one.jsonl", [1, 0]), code=2).stderr


def test_an_unreachable_engine_replaces_the_reports_of_an_earlier_pass(serve, baseline):
    server = serve(Model(EXACT, 600))
    command = ["gate", "base", "--engine", server.url, "--junit", "r.xml", "--markdown", "r.md"]
    cli(*command)
    server.stop()
    cli(*command, code=4)
    assert 'type="undelivered"' in Path("r.xml").read_text() and "UNDELIVERED" in Path("r.md").read_text()


def test_a_run_that_mostly_failed_is_no_baseline():
    with pytest.raises(InputError, match="no answer to 6 of its questions"):
        flipwise.export(plain_file("a.jsonl", [1] * 4 + [None] * 6), "a.baseline")


def test_plans_limit_takes_the_questions_that_runs_limit_asks(data):
    def answer(prompts):
        return [f"Answer: {'AB'[len(prompt) % 2]}" for prompt in prompts]

    whole = flipwise.run("mmlu-sglang", answer, repeats=2)
    assert (
        flipwise.plan(whole, limit=64).thresholds[1].accuracy == flipwise.run("mmlu-sglang", answer, limit=64).accuracy
    )
