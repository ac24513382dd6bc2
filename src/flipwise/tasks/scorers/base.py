"""What a scorer is, and the reading that all careful scorers share."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from flipwise.core.types import Question

Judgement = tuple[str | None, bool]
"""What was extracted (None if nothing was), and whether it is right."""


@dataclass(frozen=True)
class Scorer:
    name: str
    judge: Callable[[str, Question, bool], Judgement]
    """Takes the response, its question, and whether the response hit the token limit."""
    reads_gold: Callable[[str], bool] = lambda gold: bool(gold.strip())


Finder = Callable[[str], str | None]

STATEMENT = (
    r"\banswer(?: to (?:the|this|your) (?:question|problem))?[*_]{0,3}"
    r"(?: (?:is|would be|will be|should be|must be)\b[*_]{0,3}:?| ?[:：=])"
)
"""The words that announce a final answer. Match it ignoring case."""

_NEXT_TURN = re.compile(
    r"\n[ #*\[]{0,6}(?:Question|Q|Problem|User|Human)(?: ?\d{1,3})?\*{0,2}[:\]]"
    r"|<\|(?:im_start|im_end|endoftext|eot_id)\|>"
)
_THINKING_STARTS = re.compile(r"<think(?:ing)?>|\[THINK\]")
_THINKING_ENDS = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_STRUCTURED = re.compile(
    r"""<answer>\s{0,9}([^<]{0,300})</answer>|"(?i:(?:final_)?answer)" ?: ?(?:"([^"\n]{0,300})"|([-\d.]{1,40}))"""
    r"|\n[#* ]{1,8}(?i:final answer)[*:]{0,3}(?=\n)"
)
"""A tag, a JSON key or a heading. Each is rewritten as the words that announce an answer."""
_STILL_SETTING_UP = re.compile(r"\s*(?:[-*•] |#)[^=]*|.*:\**")
_AFTERWORD = re.compile(r"(?is)\W{0,6}(?:check|verification|note)\b[^\n:]{0,20}:(?!.*\b(?:so|therefore|thus|total)\b)")
_EXPLANATION = re.compile(r"(?i)[^\n:]{1,24}(?=\n+\W{0,6}(?:explanation|reasoning|because|here's (?:how|why))\b)")
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BRACE = re.compile(r"\\.|[{}]")
_LONGEST_BOX = 1000
TAIL = 2000
"""An answer that is not announced has to stand in this many final characters."""


def after_thinking(text: str) -> str:
    """What the model said outside its thinking block. An unclosed block has said nothing yet."""
    return _THINKING_STARTS.split(_THINKING_ENDS.split(text)[-1], maxsplit=1)[0]


def final_answer(text: str, truncated: bool, stated: Finder, implied: Finder) -> str | None:
    """The answer to the question asked, not to one that the model went on to invent.

    `stated` finds an announced answer, or returns "" for a hedge. `implied` reads closing words.
    """
    text = _STRUCTURED.sub(_as_statement, after_thinking(text)).lstrip()
    if turn := _NEXT_TURN.search(text):
        own = text[: turn.start()]
        found = stated(own)
        # After a list of what is given, it is the question itself that follows, restated.
        if found is None and not _STILL_SETTING_UP.fullmatch(own.rstrip().rpartition("\n")[2][:400]):
            found = _concluded(own, implied)
        if found is not None:
            return found or None
    found = stated(text)
    if found is None and not truncated:
        found = _concluded(text, implied)
    return found or None


def _as_statement(match: re.Match[str]) -> str:
    return f"\nThe answer is {match[match.lastindex]}\n" if match.lastindex else "\nThe answer is:"


def _concluded(text: str, implied: Finder) -> str | None:
    """What follows a result, to explain or to check it, holds other numbers."""
    body, _, last = text.rstrip().rpartition("\n\n")
    opening = _EXPLANATION.match(text)
    before = opening[0] if opening else body if _AFTERWORD.match(last[:TAIL]) else ""
    return (before and implied(before[-TAIL:])) or implied(text[-TAIL:])


def last_matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """The last few matches, last first. Looking at a bounded number keeps scoring linear."""
    near = max(0, len(text) - 120)  # nearly always enough, which spares reading the rest
    yield from reversed(list(pattern.finditer(text, near)))
    yield from reversed([match for match in pattern.finditer(text) if match.start() < near][-20:])


def last_box(text: str) -> tuple[int, str] | None:
    """Where the last complete, non-empty `\\boxed{...}` starts, and what it holds."""
    for box in last_matches(_BOX, text):
        depth = 1
        for brace in _BRACE.finditer(text, box.end(), box.end() + _LONGEST_BOX):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                if content := text[box.end() : brace.start()].strip():
                    return box.start(), content
                break
    return None


def clause_after(text: str, start: int) -> str:
    """The first line with content after an announcement."""
    return (
        text[start : start + 400]
        .lstrip(" \t\r\n*_:")
        .removeprefix("\\[")
        .removeprefix("$$")
        .lstrip()
        .partition("\n")[0]
    )
