from pathlib import Path

import pytest
from scipy.stats import binomtest

import flipwise
from flipwise import InputError
from flipwise.tasks.registry import load_task
from flipwise.tasks.task import Selection
from tests.conftest import cli, plain_file, read_rows, write_rows
from tests.simulated import right


def table(both_right, lost, gained, both_wrong):
    return [(1, 1)] * both_right + [(1, 0)] * lost + [(0, 1)] * gained + [(0, 0)] * both_wrong


def compare_table(*cells, **options):
    before, after = zip(*table(*cells), strict=True)
    return flipwise.compare(plain_file("a.jsonl", before), plain_file("b.jsonl", after), **options)


def test_the_flaky_ci_threshold_case(serve, data):
    asked = load_task("gsm8k-sglang", Selection()).questions
    scores = table(51, 11, 17, 121) + table(338, 72, 68, 636)
    for side, out in enumerate("ab"):
        script = {q.prompt: q.gold if pair[side] else "#### 0.123" for q, pair in zip(asked, scores, strict=True)}
        server = serve(lambda ask, script=script: script[ask.prompt], "sglang")
        shown = cli("run", "gsm8k-sglang", "--engine", server.url, "--out", out, "--json").json
        assert (shown["questions"], shown["correct"]) == (1314, (472, 474)[side])
        first = cli("show", out, "--first", 200, "--json").json
        assert (first["correct"], first["rest"]["questions"]) == ((62, 68)[side], 1114)

    whole = cli("compare", "a", "b", "--json").json
    assert (whole["verdict"], whole["lost"], whole["gained"]) == ("pass", 83, 85)
    part = cli("compare", "b", "a", "--first", 200, "--json", code=3).json
    assert (part["baseline_accuracy"], part["candidate_accuracy"]) == (0.34, 0.31)
    assert "more questions" in cli("compare", "b", "a", "--first", 200, code=3).words


def test_three_more_right_answers_behind_31_flips_are_no_fail():
    result = compare_table(47, 14, 17, 122)
    assert result.verdict != "fail"
    assert result.p_value == pytest.approx(binomtest(14, 31).pvalue)


@pytest.mark.parametrize(
    ("cells", "verdict"),
    [
        ((10, 0, 0, 0), "inconclusive"),
        ((98, 0, 0, 0), "inconclusive"),
        ((99, 0, 0, 0), "pass"),
        ((50, 6, 0, 0), "inconclusive"),
        ((50, 7, 0, 0), "fail"),
        ((2, 0, 0, 998), "inconclusive"),
        ((0, 0, 0, 1000), "inconclusive"),
    ],
)
def test_verdicts_at_their_edges(cells, verdict):
    result = compare_table(*cells)
    assert result.verdict == verdict
    assert result.interval[0] < result.delta < result.interval[1]


def test_a_proven_drop_within_the_margin_passes_and_says_so():
    result = compare_table(4000, 50, 0, 950)
    assert result.verdict == "pass" and result.interval[1] < 0
    assert "worse, but by less than the margin" in flipwise.to_text(result)


def test_the_questions_said_to_settle_it_do():
    needed = compare_table(100, 10, 10, 80).questions_needed
    assert compare_table(*(round(cell * needed / 200) for cell in (100, 10, 10, 80))).verdict == "pass"


def test_passes_are_not_counted_as_questions():
    same = [[1] * 20] * 10
    result = flipwise.compare(plain_file("a.jsonl", *same), plain_file("b.jsonl", *same))
    assert (result.questions, result.verdict) == (20, "inconclusive")


def test_failed_requests_count_against_either_verdict():
    base = plain_file("a.jsonl", [1] * 300)
    result = cli("compare", base, plain_file("b.jsonl", [1] * 270 + [None] * 30), "--json", code=4).json
    assert (result["verdict"], result["lost"], result["candidate_accuracy"]) == ("inconclusive", 0, 1)
    cli("compare", base, plain_file("c.jsonl", [0] * 100 + [1] * 190 + [None] * 10), code=1)
    unanswered = flipwise.compare(
        plain_file("d.jsonl", [None] * 50 + [1] * 250), plain_file("e.jsonl", [0] * 50 + [1] * 250)
    )
    assert (unanswered.verdict, unanswered.questions, unanswered.left_out) == ("pass", 250, 50)


@pytest.mark.parametrize(("order", "expected"), [("random", (40, 0)), ("file", (200, 1))])
def test_an_interrupted_run_counts_only_up_to_its_first_gap(serve, questions, order, expected):
    url = serve(right).url
    flipwise.run(questions(200), url, out="a")
    flipwise.run(questions(200), url, out="b", order=order)
    write_rows("b/answers.jsonl", [row for row in read_rows("b/answers.jsonl") if row["position"] != 40])
    for candidate in ("b", flipwise.export("b", "b.jsonl")):
        result = flipwise.compare("a", candidate, common=True)
        assert (result.questions, result.undelivered) == expected
        assert result.exit_code != 0


def test_runs_that_were_asked_differently_are_refused_with_the_difference_named(serve, questions):
    url, file = serve(right).url, questions(120)
    base = flipwise.run(file, url)
    rows = read_rows(file)
    reworded = write_rows("reworded.jsonl", [rows[0] | {"prompt": rows[0]["prompt"] + "!"}, *rows[1:]])
    for task, options, message, allowed in [
        (file, {"limit": 110}, "10 are only in the first", {"common": True}),
        (reworded, {}, r"prompts \(first at 'q0'\)", {"allow": ["prompts"]}),
        (file, {"scorer": "last-number"}, "'number' against 'last-number'", {"allow": ["scorer"]}),
        (file, {"settings": {"max_tokens": 99}}, r"max_tokens \(1024 against 99\)", {"allow": ["settings"]}),
    ]:
        other = flipwise.run(task, url, **options)
        with pytest.raises(InputError, match=message):
            flipwise.compare(base, other)
        assert flipwise.compare(base, other, **allowed).verdict == "pass"


def test_differing_server_settings_are_shown(serve, questions):
    server = serve(right, "sglang")
    base = flipwise.run(questions(3), server.url)
    server.settings = {"dtype": "float16"}
    [difference] = flipwise.compare(base, flipwise.run(questions(3), server.url)).differences
    assert str(difference) == "dtype ('bfloat16' against 'float16')"


def test_several_candidates_are_corrected_for_their_number():
    base, worse = plain_file("a.jsonl", [1] * 150), plain_file("b.jsonl", [0] * 7 + [1] * 143)
    cli("compare", base, worse, code=1)
    result = cli("compare", base, worse, base, "--json", "--junit", "j.xml", "--html", "page.html", code=3).json
    assert [one["verdict"] for one in result["candidates"]] == ["inconclusive", "pass"]
    assert 'errors="1"' in Path("j.xml").read_text()


@pytest.mark.parametrize(
    ("margin", "hint"), [("3", "Write 3% or 0.03"), ("-1%", "above 0"), ("nan", "above 0"), ("x", "not a share")]
)
def test_a_bad_margin_gets_a_hint(margin, hint):
    assert hint in cli("compare", "a", "b", f"--margin={margin}", code=2).stderr
