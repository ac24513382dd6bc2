import json
import shlex

import pytest

import flipwise
from benchmarks.diagnose import CAUSES, diagnose_planted
from tests.conftest import cli
from tests.fake_server import Say
from tests.simulated import EXACT, Model, index_of


@pytest.mark.parametrize("cause", CAUSES)
def test_each_planted_cause_is_found(cause, tmp_path):
    [result] = diagnose_planted([cause], seed=1, folder=tmp_path, count=700)
    assert result.fault and result.causes[0] == cause
    assert result.ranks == ([1] if cause == "rank" else [])
    assert result.requests < 1314
    assert flipwise.to_text(result).startswith("FAULT")


def test_batching_that_tips_near_ties_is_a_cause_but_no_fault(tmp_path):
    [result] = diagnose_planted([None], seed=1, folder=tmp_path, count=700)
    assert (result.causes, result.fault) == (["batching"], False)
    assert {divergence.kind for divergence in result.divergences} == {"near tie"}
    assert "VLLM_BATCH_INVARIANT=1" in flipwise.to_text(result)
    body = json.loads(shlex.split(result.reproduction.command)[-1])
    assert f"q{index_of(body['messages'][0]['content'])}" == result.reproduction.id
    assert body["max_tokens"] == result.reproduction.divergence.position + 4


def test_what_an_engine_cannot_do_is_not_run_and_truncated_answers_get_more_tokens(serve, questions):
    healthy = Model(EXACT, 40)

    def long_winded(ask):
        if index_of(ask.prompt) == 0:
            return Say("and so on " * 30, "length")
        return Say("Let me", "length") if index_of(ask.prompt) == 1 and ask.body["max_tokens"] == 1024 else healthy(ask)

    flipwise.run(questions(40), serve(healthy, "openai").url, out="a")
    url = serve(long_winded, "openai").url
    flipwise.run(questions(40), url, out="b")
    result = cli("diagnose", "a", "b", "--engine", url, "--json", "--html", "page.html").json
    assert {e["cause"] for e in result["experiments"] if e["status"] == "not run"} == {"prefix-cache", "rank"}
    assert result["with_more_tokens"] == {"loop": 1, "finish": 1}


def test_a_bad_replica_is_named(serve, questions):
    base = flipwise.run(questions(200), serve(Model(EXACT, 200)).url)
    urls = [serve(Model(EXACT, 200, drop=drop)).url for drop in (0.4, 0, 0)]
    result = flipwise.diagnose(base, flipwise.run(questions(200), urls), urls)
    assert (result.causes, result.ranks) == (["rank"], [0])
