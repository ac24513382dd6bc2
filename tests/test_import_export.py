import csv
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import flipwise
from flipwise import InputError
from tests.conftest import cli, plain_file, read_rows, write_rows
from tests.evaluator_files import WRITERS
from tests.simulated import NOISY, Model

PAIRS = {
    "lmeval-gsm8k-200-inline": ("mu_only", "romulo", (150, 31, 7, 12)),
    "lmeval-mmlu-2023": ("llama_mmlu", "metamath_mmlu", (640, 86, 104, 267)),
    "lmeval-gsm8k-tiny": ("base", "tuned", (1, 1, 0, 1)),
    "evalscope-math500": ("reviews/deepseek-reasoner-v3.2-exp", "reviews/deepseek-reasoner-v3.2", (295, 1, 0, 3)),
    "inspect-arc": ("data_arc_sonnet.json", "data_arc_qwen.json", (1, 2, 0, 0)),
    "sglang-gsm8k-dump": ("function", "llm_models", (31, 55, 5, 109)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_published_pairs_give_their_table(data, name):
    *sides, table = PAIRS[name]
    result = flipwise.compare(*(data / "imports" / name / side for side in sides), common=name == "inspect-arc")
    assert (result.both_right, result.lost, result.gained, result.both_wrong) == table


@pytest.mark.parametrize(
    ("path", "correct", "scored"),
    [
        ("lmeval-gsm8k-200-inline/mu_only/gsm8k_.json", 181, 200),
        ("lmeval-gsm8k-200-inline/romulo", 157, 200),
        ("lmeval-mmlu-2023/llama_mmlu", 726, 1097),
        ("lmeval-mmlu-2023/metamath_mmlu/results.json", 744, 1097),
        ("lmeval-gsm8k-tiny/base/results_2025-09-09T13-42-42.857006.json", 2, 3),
        ("lmeval-gsm8k-chat-zero", 0, 50),
        ("evalscope-math500/reviews/deepseek-reasoner-v3.2-exp", 296, 299),
        ("evalscope-math500/reviews/deepseek-reasoner-v3.2", 295, 299),
        ("inspect-arc/data_arc_sonnet.json", 5, 5),
        ("inspect-arc/data_arc_qwen.json", 1, 3),
        ("inspect-mmlu-eval/mmlu-summary-choices.eval", 0, 1),
        ("inspect-mmlu-eval/mmlu-no-summary-choices.eval", 0, 1),
        ("sglang-gsm8k-dump/function/tmp_output_gsm8k.txt", 86, 200),
    ],
)
def test_each_run_keeps_its_evaluators_score(data, path, correct, scored):
    result = flipwise.import_results(data / "imports" / path, "run")
    assert (result.correct, result.scored) == (correct, scored)


def test_choices_are_said_and_empty_responses_pointed_out(data):
    path = data / "imports/lmeval-gsm8k-chat-zero"
    words = cli("import", path, "--out", "run").words
    assert "Took the filter 'strict-match'" in words and "50 of 50 responses are empty" in words
    assert cli("show", path, "--filter", "flexible-extract", "--json").json["scorer"] == "lm-eval-flexible"
    assert "Choose from: strict-match, flexible-extract" in cli("show", path, "--filter", "x", code=2).stderr
    assert "2 models" in cli("show", data / "imports/evalscope-math500", code=2).stderr
    assert cli("compare", path, path, "--json", code=3).json["weak_baseline"]


def test_recordings_score_as_stated_with_the_naive_rule(data):
    runs = [data / "runs" / f"{name}.jsonl" for name in ("bf16-a", "int8", "int4")]
    base, int8, int4 = (flipwise.import_results(run, run.stem, scorer="last-number") for run in runs)
    assert (base.correct, int8.correct, int4.correct, int4.truncated) == (42, 48, 36, 6)
    result = flipwise.compare(base, int4)
    assert (result.lost, result.gained, round(result.p_value, 3)) == (12, 6, 0.238)


@pytest.mark.parametrize("kind", WRITERS)
def test_every_layout_is_recognised_and_keeps_its_own_scores(kind):
    WRITERS[kind](Path("results"))
    result = flipwise.import_results("results", "run")
    assert [(result.run.answer(r).text, r.correct) for r in result.run.records] == [("\n1 < 2", True), ("2", False)]
    if kind != "sglang raw":  # which holds no gold answers
        assert flipwise.import_results("results", "again", scorer="last-number").correct == 2


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_an_export_imports_back_with_the_same_results(serve, questions, suffix):
    run = flipwise.run(questions(60), serve(Model(NOISY, 60)).url, repeats=2, out="run")
    cli("export", "run", "--out", f"run.{suffix}")
    back = flipwise.import_results(f"run.{suffix}", "back")
    assert (back.outcomes, back.flip_rate, back.by_subject) == (run.outcomes, run.flip_rate, run.by_subject)
    assert flipwise.compare(run, back).delta == 0
    if suffix == "jsonl":
        ours, theirs = (read_rows(flipwise.export(one, f"{n}.jsonl")) for n, one in enumerate([run, back]))
        assert [row["top_logprobs"] for row in ours] == [row["top_logprobs"] for row in theirs]


awkward = st.text("=+-@'\"\t\r\n ,;a1\u2028é", max_size=8)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@given(st.lists(awkward, min_size=1, max_size=4))
@example([" \r"])
def test_any_text_survives_an_export_and_no_cell_is_a_formula(suffix, texts):
    with tempfile.TemporaryDirectory() as folder:
        rows = [{"id": f"={i}", "prompt": f"{text}?", "gold": "-1", "response": text} for i, text in enumerate(texts)]
        file = flipwise.export(write_rows(f"{folder}/in.jsonl", rows), f"{folder}/out.{suffix}").path
        run = flipwise.show(file).run
        found = [(r.id, run.questions[r.id].prompt, run.answer(r).text) for r in run.records]
        assert found == [(row["id"], row["prompt"], row["response"]) for row in rows]
        if suffix == "csv":
            with Path(file).open(newline="") as lines:
                cells = [cell for row in csv.reader(lines) for cell in row]
            assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r")) for cell in cells)


def test_what_is_no_result_gets_a_message(questions):
    Path("empty").mkdir()
    Path("results.json").write_text(json.dumps({"results": {"gsm8k": {}}}))
    twice = write_rows("twice.jsonl", read_rows(plain_file("once.jsonl", [1])) * 2)
    for path, message in [
        ("missing", "does not exist"),
        ("empty", "is not a run"),
        (questions(2), "use flipwise run"),
        (twice, 'another "pass"'),
    ]:
        with pytest.raises(InputError, match=message):
            flipwise.import_results(path, "run")
    assert not Path("run").exists()


def test_an_export_replaces_only_an_earlier_export(questions):
    run = plain_file("a.jsonl", [1])
    assert flipwise.export(run, "b.csv") == flipwise.export(run, "b.csv")
    with pytest.raises(InputError, match="no earlier export"):
        flipwise.export(run, questions(2))


@pytest.mark.parametrize(
    "change",
    [
        {"scores": {"match": {"value": float("nan")}}},
        {"scores": {"other": {"value": "I"}}},
        {"output": {"choices": [{"message": {"content": "too long"}, "stop_reason": "model_length"}]}},
    ],
)
def test_what_an_evaluator_did_not_get_or_score_is_no_wrong_answer(change):
    WRITERS["inspect json"](Path("results"))
    [log] = read_rows("results/log.json")
    log["samples"][1] |= change
    result = flipwise.show(write_rows("results/log.json", [log]))
    assert (result.scorer, result.accuracy, result.outcomes["failed"]) == ("Inspect match", 1, 1)
