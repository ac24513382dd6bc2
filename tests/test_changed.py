import math
import random
from pathlib import Path

import pytest

import flipwise
from benchmarks.changed import called_changed, recorded, simulated
from flipwise import Connection
from tests.conftest import cli, write_rows
from tests.fake_server import Say, error, pieces
from tests.simulated import EXACT, STEADY, Model, index_of

NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(("name", "least", "most"), [("int8", 0.99, 1), ("int4", 0.99, 1), ("bf16-c", 0, 0.01)])
def test_eight_recorded_questions_tell_a_copy_from_a_rerun(data, tmp_path, name, least, most):
    assert least <= called_changed(recorded(data, tmp_path, name), 8, draws=200) <= most


@pytest.mark.parametrize(("shift", "least", "most"), [(1, 19, 20), (0, 0, 0)])
def test_a_shift_as_large_as_the_noise_is_found_from_32_questions(tmp_path, shift, least, most):
    assert least <= sum(simulated(tmp_path, seed, shift) is True for seed in range(20)) <= most


@pytest.mark.parametrize(("shift", "least", "most"), [(2, 19, 20), (0, 0, 0)])
def test_noise_that_whole_batches_share_is_no_change(tmp_path, shift, least, most):
    assert least <= sum(simulated(tmp_path, seed, shift, passes=2, shapes=4) is True for seed in range(20)) <= most


def answers(name, *passes, count=12):
    """Each pass is a response and the candidates at its second token, which every question gets."""
    rows = [
        {"id": i, "prompt": f"p{i}", "gold": "1", "pass": number, "response": text}
        | ({"token_ids": [9, top[0][0]], "top_logprobs": [[[9, -0.1], [8, -3]], top]} if top else {})
        for number, (text, top) in enumerate(passes)
        for i in range(count)
    ]
    return write_rows(name, rows)


ONE = ("is 1", [[1, -0.6], [2, -0.8]])


@pytest.mark.parametrize(
    ("top", "kind"),
    [
        ([[2, -0.6], [1, -0.7]], "near tie"),
        ([[2, -0.01], [1, -5]], "confident"),
        ([[2, -0.01], [3, -5]], "confident"),
        ([[2, -0.01], [1, -9999]], "confident"),
        ([[2, NAN], [1, NAN]], "broken"),
        ([[2, INF], [1, -INF]], "broken"),
        ([[2, -INF], [1, -INF]], "broken"),
        (None, "unknown"),
    ],
)
def test_the_first_divergence_is_classed_and_is_never_a_quiet_unchanged(top, kind):
    base, other = answers("a.jsonl", ONE, ONE), answers("b.jsonl", ("is 2", top))
    result = cli("compare", base, other, "--question", 0, "--json", "--html", "page.html", code=1).json
    found = result["question"]["divergence"]
    assert (found["kind"], found["position"], result["changed"]) == (kind, 1 if top else 3, True)


@pytest.mark.parametrize("top", [[[1, NAN], [2, -0.8]], [[1, -0.6], [2, -9999]], [[1, -0.001], [7, -9]]])
def test_broken_or_missing_logprobs_under_the_same_text_are_a_change(top):
    assert flipwise.compare(answers("a.jsonl", ONE, ONE), answers("b.jsonl", ("is 1", top))).changed


def test_one_baseline_pass_tells_only_identical_outputs():
    base = answers("a.jsonl", ONE)
    assert flipwise.compare(base, base).changed is False
    result = flipwise.compare(base, answers("b.jsonl", ("is 1", [[1, -0.5], [2, -0.9]])))
    assert result.changed is None and "add a baseline pass" in flipwise.to_text(result)


def test_answers_without_ids_part_by_token_text(serve, questions):
    runs = [
        flipwise.run(questions(1), serve(lambda ask, t=t: t, k).url) for t, k in [("a b", "vllm"), ("a c", "openai")]
    ]
    found = flipwise.compare(*runs, question="q0").question.divergence
    assert (found.basis, found.context, found.baseline.token, found.candidate.token) == ("token text", "a", " b", " c")


@pytest.fixture
def baseline(serve, questions):
    return flipwise.run(questions(400), Connection(serve(Model(STEADY, 400)).url, concurrency=8), repeats=3, out="base")


def test_changed_is_not_worse(serve, baseline):
    result = flipwise.gate(baseline, serve(Model(STEADY, 400, shift=0.5)).url, full=True, margin="6%")
    assert (result.verdict, result.changed) == ("pass", True)


@pytest.mark.parametrize("from_file", [False, True])
def test_a_gate_on_changed_stops_early_or_passes_after_100_quiet_questions(serve, baseline, from_file):
    base = flipwise.export(baseline, "a.baseline", traces=True) if from_file else baseline
    shifted = flipwise.gate(base, serve(Model(STEADY, 400, shift=0.5)).url, fail_on="changed")
    assert (shifted.verdict, shifted.changed) == ("fail", True) and shifted.requests < 30
    quiet = flipwise.gate(base, serve(Model(STEADY, 400, shift=1e-9)).url, fail_on="changed")
    assert (quiet.verdict, quiet.changed, quiet.requests) == ("pass", False, 100)
    assert "is ruled out" in " ".join(flipwise.to_text(quiet).split())


def rounding_for(share, seed, shift=0.0):
    """An engine that repeats itself to the bit, but for a share of the questions."""
    model = Model(STEADY, 200, seed, shift=shift)
    return lambda ask: model.say(index_of(ask.prompt), "well", 3.0, model.draw_for(ask).random() < share)


@pytest.mark.parametrize("passes", [2, 4])
@pytest.mark.parametrize(("shift", "verdict"), [(0, "pass"), (0.3, "fail")])
def test_a_load_that_rounds_more_answers_is_no_change(serve, questions, passes, shift, verdict):
    base = flipwise.run(questions(200), serve(rounding_for(0.1, 1)).url, repeats=passes)
    assert flipwise.gate(base, serve(rounding_for(1, 2, shift)).url, fail_on="changed").verdict == verdict


@pytest.mark.parametrize(("concurrency", "changed"), [(4, True), (1, False)])
def test_under_the_same_load_many_batches_of_new_roundings_are_a_change(serve, questions, concurrency, changed):
    base = flipwise.run(questions(200), Connection(serve(rounding_for(0.3, 1)).url, concurrency=4), repeats=2)
    candidate = Connection(serve(rounding_for(1, 2)).url, concurrency=concurrency)
    assert flipwise.gate(base, candidate, fail_on="changed").changed is changed


def rounded(name, *passes, width=3, spoil=lambda row: row):
    """400 answers a pass. Each pass gives how far it moves a question's logprobs, in units of 0.05 nats."""
    rng = random.Random(name)

    def row(number, i, size):
        tops = [[[1, -0.7 + (moved := size * rng.gauss(0, 0.025))], [2, -3 - moved], [3, -9]] for _ in range(10)]
        question = {"id": i, "prompt": f"p{i}", "gold": "1", "pass": number, "response": "1"}
        return spoil(question | {"token_ids": [1] * 10, "top_logprobs": [top[:width] for top in tops]})

    return write_rows(name, [row(number, i, size(i)) for number, size in enumerate(passes) for i in range(400)])


def exact(i):
    return 0


def a_tenth(i):
    return i % 10 == 0


@pytest.mark.parametrize(
    "spoil",
    [
        lambda row: row | {"top_logprobs": [[[1, NAN], [2, NAN], [3, NAN]]] * 10} if row["id"] == 1 else row,
        lambda row: row | {"token_ids": [2] * 10, "response": "2"} if (row["id"], row["pass"]) == (1, 1) else row,
        lambda row: row | {"token_ids": None, "top_logprobs": None} if row["pass"] == 2 else row,
    ],
    ids=["NaN", "a stray answer", "a pass without logprobs"],
)
def test_a_flaw_in_the_baseline_hides_no_change(spoil):
    base = rounded("a.jsonl", exact, a_tenth, exact, spoil=spoil)
    assert flipwise.compare(base, rounded("b.jsonl", lambda i: 3)).changed is True


@pytest.mark.parametrize(
    ("second_pass", "candidate", "width", "changed"),
    [
        (lambda i: i > 340, lambda i: 1, 3, False),
        (a_tenth, lambda i: 8 * (i % 10 == 5), 3, True),
        (a_tenth, lambda i: 1, 1, False),
        (a_tenth, lambda i: 8, 1, True),
    ],
    ids=["noise in a late batch", "a large change to few", "one logprob, rounded", "one logprob, shifted"],
)
def test_a_change_is_weighed_against_the_size_of_a_rounding(second_pass, candidate, width, changed):
    base = rounded("a.jsonl", exact, second_pass)
    assert flipwise.compare(base, rounded("b.jsonl", candidate, width=width)).changed is changed


def test_a_stray_fault_in_an_exact_baseline_hides_no_change(serve, questions):
    base = flipwise.run(
        questions(200), serve(Model(EXACT, 200, fault=lambda ask: ask.number in (3, 50))).url, repeats=2
    )
    assert flipwise.gate(base, serve(Model(EXACT, 200, shift=0.05)).url, fail_on="changed", full=True).changed


def test_a_gate_on_changed_reads_on_after_the_accuracy_has_passed(serve, baseline):
    steady, shifted = Model(STEADY, 400, shift=1e-9), Model(STEADY, 400, shift=2)
    late = serve(lambda ask: (steady if ask.number < 50 else shifted)(ask))
    result = flipwise.gate(baseline, late.url, fail_on="changed", margin="40%")
    assert (result.verdict, result.changed) == ("fail", True) and result.questions < 50


def test_a_gate_that_cannot_tell_is_inconclusive(serve, questions):
    url = serve(Model(STEADY, 20)).url
    flipwise.run(questions(20), url, out="base")
    assert "one pass" in cli("gate", "base", "--engine", url, "--fail-on", "changed", code=3).stderr


def test_traces_of_long_answers_fit_a_baseline_file(serve, questions):
    def long_winded(ask):
        rng = random.Random(ask.number)
        text = " ".join(f"w{word}" for word in random.Random(index_of(ask.prompt)).choices(range(9999), k=300))
        top = [
            [(t, -rng.random()), *((f"r{rng.randrange(9999)}", -2 - rng.random()) for _ in range(4))]
            for t in pieces(text)
        ]
        return Say(text, top=top)

    run = flipwise.run(questions(110), serve(long_winded).url, repeats=2)
    assert flipwise.export(run, "a.baseline", traces=True).bytes < 1_000_000


def test_without_logprobs_the_texts_tell(serve, questions):
    base = flipwise.run(questions(60), serve(Model(EXACT, 60)).url, repeats=2, logprobs=0)
    result = flipwise.gate(base, serve(Model(EXACT, 60, drop=0.4)).url, fail_on="changed")
    assert (result.changed, result.change.basis) == (True, "text")
    assert not Path(result.candidate, "tokens.msgpack").read_bytes()


def test_a_baseline_file_without_its_logprobs_gives_no_pass(serve, baseline):
    bare = flipwise.export(baseline, "a.baseline")
    result = flipwise.gate(bare, serve(Model(STEADY, 400, shift=0.5)).url, fail_on="changed")
    assert result.verdict == "inconclusive" and "--traces" in result.notes[0]


def test_nan_that_a_server_cannot_send_loses_no_answer_and_is_a_change(serve, baseline):
    def overflowing(ask):
        is_hit = index_of(ask.prompt) % 20 == 0
        return (
            error(400, "Out of range float values are not JSON compliant")
            if is_hit and "logprobs" in ask.body
            else model(ask)
        )

    model = Model(STEADY, 400)
    result = flipwise.gate(baseline, serve(overflowing).url, full=True)
    assert (result.undelivered, result.changed, result.change.broken) == (0, True, 20)
    flipwise.write_reports(result, html="page.html")
