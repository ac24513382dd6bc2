import math

import pytest

import flipwise
from flipwise import InputError
from tests import fake_server
from tests.conftest import cli
from tests.simulated import right

RECORDED = [-0.1, -3.1, -4.1]


@pytest.fixture
def baseline(serve, questions):
    return flipwise.run(questions(20), serve(right).url, logprobs=3, out="base")


@pytest.fixture
def engine(serve):
    def start(logprobs, kind="vllm", rivals=("<0>", "<1>")):
        server = serve(right, kind)
        server.forced_top = lambda position, token: list(zip([token, *rivals], logprobs, strict=True))
        return server.url

    return start


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_the_kl_is_that_of_the_listed_tokens_and_the_rest(baseline, engine, kind):
    moved = [-1.0, -0.6, -4.1]
    p, q = ([*map(math.exp, side), 1 - sum(map(math.exp, side))] for side in (RECORDED, moved))
    result = cli("drift", "base", "--engine", engine(moved, kind), "--json").json
    assert result["mean_kl"] == pytest.approx(sum(a * math.log(a / b) for a, b in zip(p, q, strict=True)), rel=1e-4)
    assert (result["tokens"], result["top1_agreement"], result["changed"]) == (100, 0, None)


def test_changed_is_judged_against_the_floor(baseline, engine):
    floor = engine([-0.11, -3.0, -4.1])
    assert flipwise.drift(baseline, engine([-0.11, -3.0, -4.0]), floor=floor).changed is False
    assert cli("drift", "base", "--engine", engine([-0.3, -1.6, -4.1]), "--floor", floor).stdout.startswith("CHANGED")


@pytest.mark.parametrize(
    ("logprobs", "rivals"),
    [([math.nan] * 3, "ab"), ([math.inf, -1, -2], "ab"), ([-9999.0, -0.1, -3], "ab"), ([-2.0, -0.2, -4], "xy")],
)
def test_broken_clamped_and_unlisted_logprobs_are_a_change(baseline, engine, logprobs, rivals):
    result = flipwise.drift(baseline, engine(logprobs, rivals=rivals), floor=engine(RECORDED))
    assert result.changed and math.isfinite(result.mean_kl)
    flipwise.write_reports(result, html="page.html")


def test_what_cannot_be_measured_is_refused(baseline, engine, serve, questions, monkeypatch):
    with pytest.raises(InputError, match="cannot score given tokens"):
        flipwise.drift(baseline, serve(right, "openai").url)
    with pytest.raises(InputError, match="no token ids"):
        flipwise.drift(flipwise.run(questions(2), serve(right).url, logprobs=0), engine(RECORDED))
    monkeypatch.setattr(fake_server, "TEXTS", dict.fromkeys(fake_server.TEXTS, " zq"))
    with pytest.raises(InputError, match="another tokenizer"):
        flipwise.drift(baseline, engine(RECORDED))
