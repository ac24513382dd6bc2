"""Text from models and users stays text, and the terminal output keeps its form."""

import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

import flipwise
from tests.conftest import COMMAND, cli, plain_file, write_rows
from tests.simulated import right

HOSTILE = [
    "</script><img src=x onerror=alert(1)>",
    "<b>&amp;]]><!--",
    "|\n# [a](http://a) ```\n*b*",
    "\x1b[2J\x1b]0;x\x07\r\x00\x9b\u202e",
    "[red]{{ 7*7 }}$\\x$",
]


@pytest.fixture(params=HOSTILE)
def hostile(request, serve):
    """It stands in ids, subjects, prompts, answers, labels and the model's name."""
    text = request.param
    rows = [{"id": f"{text}{i}", "prompt": f"{text}?", "gold": "yes", "subject": f"{text}{i % 2}"} for i in range(8)]
    for out, answer in (("a", "yes"), ("b", f"{text} no")):
        url = serve(lambda ask, answer=answer: answer, name=f"{text}{out}").url
        flipwise.run(write_rows("q.jsonl", rows), url, out=out, label=f"{text}{out}")
    return text


def test_hostile_text_in_the_terminal_markdown_and_junit(hostile):
    shown = cli("compare", "a", "b", "--markdown", "r.md", "--junit", "r.xml", code=1).stdout
    shown += cli("compare", "a", "b", "--json", code=1).stdout
    detail = flipwise.compare("a", "b", question=f"{hostile}0")
    flipwise.write_reports(detail, markdown="detail.md")
    markdown = Path("r.md").read_text() + "\n" + Path("detail.md").read_text()
    shown += flipwise.to_text(detail) + flipwise.to_text(flipwise.show("b", outcome="wrong")) + markdown
    assert shown.replace("\n", "").replace("\u200b", "").isprintable()

    blocks = MarkdownIt("gfm-like", {"linkify": False}).parse(markdown)
    kinds = [token.type for block in blocks for token in [block, *(block.children or ())]]
    assert not {"html_block", "html_inline", "link_open", "image", "em_open", "code_inline"} & set(kinds)
    assert kinds.count("heading_open") == 2

    tree = ElementTree.parse("r.xml")
    assert [element.tag for element in tree.iter()] == ["testsuites", "testsuite", "testcase", "failure"]


def test_hostile_text_in_the_page(hostile, open_page):
    page = open_page(flipwise.compare("a", "b"))
    page.locator("#list summary").first.click()
    page.get_by_role("link", name="Link to this question").click()
    page.reload()
    visible = "\\u001b[2J" if "\x1b" in hostile else hostile
    expect(page.locator("details[open] pre").last).to_contain_text(visible)
    assert (page.locator("img").count(), page.locator("script").count(), page.locator("a").count()) == (0, 1, 1)


def on_a_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | variables
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    output = b""
    with suppress(OSError):  # how Linux ends a terminal's output
        while chunk := os.read(ours, 65536):
            output += chunk
    process.wait()
    os.close(ours)
    return output.decode()


def test_the_verdict_comes_first_and_the_next_command_last_within_80_columns():
    runs = plain_file("a.jsonl", [1] * 50), plain_file("b.jsonl", [0] * 20 + [1] * 30)
    lines = cli("compare", *runs, code=1).stdout.splitlines()
    assert lines[0].startswith("FAIL") and max(map(len, lines)) <= 80
    assert "q0 part at" in cli(*lines[-1].split()[1:], code=1).words
    assert "31m" in on_a_terminal("compare", *runs)
    assert "31m" not in on_a_terminal("compare", *runs, NO_COLOR="1")


def test_progress_is_a_bar_on_a_terminal_and_plain_in_a_log(serve, questions):
    command = ["run", questions(300), "--engine", serve(right).url]
    assert "300/300" in on_a_terminal(*command)
    log = cli(*command).stderr
    assert "\x1b" not in log and log.count("\n") <= 5
