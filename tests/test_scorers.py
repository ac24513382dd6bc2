import pytest
from hypothesis import given
from hypothesis import strategies as st

from flipwise import Question
from flipwise.tasks.loops import loops
from flipwise.tasks.scorers.registry import SCORERS, get_scorer
from tests.conftest import read_rows

FRAGMENTS = [
    "\\boxed{", "{", "}", "<think>", "</think>", "The answer is ", "Answer: ", "#### ", "\n", "\nQuestion: ", "**", "$",
    "1", "0", "18", ",000", ".", "/", "-", "=", " ", " or ", "(", ")", "A", "B", "\\frac{", "^", "\\", "million", "٣",
]  # fmt: skip
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=30).map("".join)


def judge(scorer, text, gold, truncated=False, prompt="How many?"):
    if scorer == "math":
        pytest.importorskip("math_verify")
    return get_scorer(scorer).judge(text, Question("q", prompt, gold), truncated)


def test_the_shared_cases(data):
    cases = read_rows(data / "scoring/cases.jsonl")
    found = {c["id"]: judge(c["scorer"], c["response"], c["gold"], c["finish_reason"] == "length")[1] for c in cases}
    assert found == {case["id"]: case["correct"] for case in cases}


@pytest.mark.parametrize(
    ("scorer", "text", "gold", "correct"),
    [
        ("number", "So she pays **$1,250.00** for the 3 lamps.", "1250", True),
        ("number", "<think>Perhaps 7.</think>It is 9.", "7", False),
        ("number", "<think>The answer is 7", "7", False),
        ("number", "We get \\boxed{\\frac{1}{2}}.", "0.5", True),
        ("number", "#### 12\n\nQuestion: What is 4 + 4?\nAnswer: 8\n#### 8", "12", True),
        ("number", "The answer is 12 or 13.", "12", False),
        ("number", "The answer is 40 km, which is 2 more than before.", "40", True),
        ("number", "It falls to -3.", "3", False),
        ("number", "It is 1,203.", "1.203E+03", True),
        ("number", "20-18", "-18", False),
        ("number", "Given:\n- price $2\n\n**Question:** How much?\n\n9*2=18\n\nThe answer is \\boxed{18}", "18", True),
        ("number", "**$18**\n\nExplanation: she has 9 eggs.", "18", True),
        ("number", "She makes $18.\n\nCheck: 18 / 2 = 9 eggs.", "18", True),
        ("number", "She has 3 dozen.\n\nNote: a dozen is 12, so she has 36.", "36", True),
        ("number", "She makes $18 per day (9 eggs at $2 each).", "18", True),
        ("number", "\\boxed{18}\nNote: the answer would be 20 if she ate none.", "18", True),
        ("number", '{"answer": 18, "confidence": 0.9}', "18", True),
        ("number", "[THINK]The answer is 20[/THINK]She makes $18.", "18", True),
        ("choice", "Answer: B\n\nThe other option is A, which is wrong.", "B", True),
        ("choice", "**B. Carbon dioxide**\n\nA. Oxygen is given off.\nC. Argon is inert.", "B", True),
        ("choice", "**A. Oxygen**: no.\n**B. CO2**: yes.\n\n### Final Answer\n**B. CO2**", "B", True),
        ("choice", "**A. Oxygen**: no.\n**B. CO2**: yes.\n\nTherefore, **B. CO2**", "B", True),
        ("choice", "<answer>B</answer>", "B", True),
        ("choice", '{"answer": "B"}', "B", True),
        ("choice", "It is 4. This corresponds to option B.", "B", True),
        ("exact", "The capital of Peru is Lima.", "Lima", True),
        ("exact", "It has to be **Lima**, on the coast.", "Lima", True),
        ("exact", "Lima\n\nIt lies on the coast.", "Lima", True),
        ("exact", "Lima\nWait, Cusco", "Lima", False),
        ("exact", "The capital is not Lima.", "Lima", False),
        ("exact", "Yes, it is.", "yes", True),
        ("last-number", "She pays 1,250 for the 3 lamps.", "3", True),
        ("last-number", "It is 18.00.", "18", False),
        ("choice", "A cell has a wall.\n\n**Answer:** (C)", "C", True),
        ("choice", "The answer is a matter of taste.", "A", False),
        ("choice", "Answer: B or C", "B", False),
        ("choice", "Answer: B\nWait, no. Final answer: D", "D", True),
        ("exact", "I looked it up.\nThe answer is **Paris**.", "paris", True),
        ("exact", "Not Paris", "Paris", False),
        ("math", "So \\boxed{\\frac{\\sqrt{2}}{2}}.", "\\frac{1}{\\sqrt2}", True),
        ("math", "\\boxed{(1, 2)}", "(2, 1)", False),
        ("math", "\\boxed{9^{9^{9^9}}}", "1", False),
    ],
)
def test_scorers_read_as_a_careful_reader_would(scorer, text, gold, correct):
    assert judge(scorer, text, gold)[1] is correct


@pytest.mark.parametrize(("scorer", "gold"), [("number", "18"), ("choice", "B"), ("exact", "Rome"), ("math", "18")])
def test_a_truncated_answer_counts_only_if_it_was_stated(scorer, gold):
    assert judge(scorer, f"The answer is {gold}.\nTo check it, we", gold, truncated=True)[1]
    assert not judge(scorer, f"Let us try\n{gold}", gold, truncated=True)[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#### 18.", ["18.0*", "18*", "18.*", "18.*"]),
        ("#### 18.00", ["18.0*", "0", "18.00", "18.00"]),
        ("#### 18.5", ["18.5", "5", "18.5", "18.5"]),
        ("#### $18", ["18*", "18*", "None", "$18*"]),
        ("#### -18", ["-18", "18*", "-18", "-18"]),
        ("20-18", ["-18", "18*", "None", "-18"]),
        ("#### 018", ["None", "None", "018", "018"]),
        ("#### 18\n#### 7", ["7", "7", "18*", "7"]),
        ("is 18. Hmm...", ["18.0*", "18*", "None", "..."]),
    ],
)
def test_other_evaluators_quirks_are_kept(text, expected):
    """A star marks what that evaluator counts as right."""
    found = (judge(name, text, "#### 18") for name in ("sglang", "last-digits", "lm-eval-strict", "lm-eval-flexible"))
    assert [f"{extracted}{'*' * correct}" for extracted, correct in found] == expected


def test_simple_evals_takes_the_first_letter_as_written():
    texts = ["answer: b", "Final answer: Because", "**Answer:** B", "Answer: (B)", "Answer: A\nAnswer: B"]
    assert [judge("simple-evals", text, "B")[1] for text in texts] == [False, True, False, False, False]


@given(
    st.integers(-(10**9), 10**9),
    st.sampled_from(["{}", "{:,}", "{:.2f}", "{:,.1f}"]),
    st.sampled_from(["#### {}", "The answer is {}.", "\\boxed{{{}}}", "That makes **{}** apples.", "2 + x = {}"]),
    st.sampled_from(["", "First, 3 + 4 = 7.\n", "<think>The answer is 5.</think>"]),
)
def test_any_number_in_any_usual_form_is_read(value, digits, form, before):
    text = before + form.format(digits.format(value))
    assert judge("number", text, str(value))[1]
    assert not judge("number", text, str(value + 1))[1]


@pytest.mark.parametrize("scorer", SCORERS)
@given(texts, texts, st.booleans())
def test_any_text_gets_a_judgement(scorer, text, gold, truncated):
    extracted, correct = judge(scorer, text, gold, truncated, prompt=gold)
    assert isinstance(correct, bool)
    assert isinstance(extracted, str) or (extracted is None and not correct)


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_long_repetition_is_no_trap(scorer):
    """At this length, quadratic work would run into the test's time limit."""
    for unit in [*FRAGMENTS, "1,", "1 ", "answer ", "Answer \n"]:
        assert not judge(scorer, unit * (200_000 // len(unit)), "-777.5")[1]


@given(st.text("abc 12\n", min_size=1, max_size=80), texts, st.integers(0, 79))
def test_any_repeated_unit_is_a_loop(unit, before, cut):
    assert loops(before + unit * (6 + 300 // len(unit)) + unit[:cut], truncated=True)


@given(texts, st.booleans())
def test_short_texts_never_loop(text, truncated):
    assert not loops(text[:31], truncated)


def test_loops_inside_digits_and_counting_are_found_and_worked_solutions_are_not(data):
    assert loops("x = 0." + "142857" * 9, True)
    assert loops("".join(f"Step {n}: check again. " for n in range(40)), True)
    solutions = [row["answer"] for row in read_rows(data / "gsm8k/train.jsonl")]
    assert not any(loops(text, False) or loops(text[:-20], True) for text in solutions)
