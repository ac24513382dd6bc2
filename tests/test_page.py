from pathlib import Path

import pytest
from playwright.sync_api import expect

import flipwise
from benchmarks.instant_server import InstantServer
from flipwise.tasks.registry import load_task
from flipwise.tasks.task import Selection
from tests.simulated import STEADY, Model


@pytest.fixture
def base(serve, questions):
    return flipwise.run(questions(120), serve(Model(STEADY, 120)).url, repeats=2, out="base")


@pytest.fixture
def worse(serve):
    return serve(Model(STEADY, 120, drop=0.2)).url


def test_filter_search_open_a_question_and_follow_its_link(open_page, base, worse):
    result = flipwise.gate(base, worse, full=True)
    page, flip = open_page(result), result.flips[0]
    expect(page.locator("h1")).to_contain_text("FAIL The candidate is worse")
    expect(page.get_by_role("status")).to_have_text("120 of 120 questions")

    page.locator("[data-cell=lost]").press("Enter")
    expect(page.locator("#list details")).to_have_count(result.lost)
    page.get_by_label("Search").fill(f"locker {flip.id[1:]} holds")
    expect(page.get_by_role("status")).to_have_text("1 of 120 questions")

    page.locator("#list summary").press("Enter")
    expect(page.locator("mark")).to_have_text(["well", "badly"])
    expect(page.locator("details[open]")).to_contain_text(f"the scorer read {flip.candidate_answer}")
    expect(page.locator("details[open] table").last).to_contain_text('" badly" ← taken')

    page.get_by_role("link", name="Link to this question").click()
    assert page.url.endswith(f"#q={flip.id}")
    page.reload()
    expect(page.locator("details[open] summary b")).to_have_text(flip.id)


def test_each_kind_of_page_has_its_own_parts_and_fits_a_phone(open_page, base, worse):
    gate = flipwise.gate(base, worse)
    for result, headings in [
        (base, ["Outcomes", "Accuracy by subject", "Accuracy along the send order", "Questions"]),
        (gate, ["Candidate minus baseline", "Question by question", "Evidence", "Where it came from"]),
        (flipwise.drift(base, worse, floor=worse), ["Drift against the floor", "Drift by position"]),
        (flipwise.diagnose(base, gate.candidate, worse, questions=12), ["Experiments"]),
    ]:
        page = open_page(result)
        page.set_viewport_size({"width": 360, "height": 700})
        assert set(headings) <= set(page.locator("h2").all_inner_texts())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_of_two_full_gsm8k_runs_is_under_5_mb(data):
    """With five worked examples in each prompt, and two answers that differ for every question."""
    with InstantServer(load_task("gsm8k", Selection()).questions) as server:
        base = flipwise.run("gsm8k-lm-eval", server.url)
        script = iter(base.run.answer(record).text for record in base.run.records)
        other = flipwise.run("gsm8k-lm-eval", lambda prompts: [next(script) for _ in prompts])
    flipwise.write_reports(flipwise.compare(base, other), html="page.html")
    assert Path("page.html").stat().st_size < 5_000_000
