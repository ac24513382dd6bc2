"""A result as Markdown, for a pull request or a job summary."""

import re
from typing import Any

from flipwise.report.blocks import Block, Command, Facts, Headline, Paragraph, Quote, Remark, Table, one_line, printable
from flipwise.report.words.registry import blocks_for

_MARKS = {"good": "✅ ", "bad": "❌ ", "unsure": "⚠️ ", "plain": ""}
_SPECIAL = re.compile(r"[\\`*_\[\]|~#$!]|(?<=\w):(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u200b"})


def to_markdown(result: Any) -> str:
    return "\n\n".join(map(_block, blocks_for(result))) + "\n"


def _text(text: str) -> str:
    """No markup, link, image or mention survives."""
    return _SPECIAL.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{printable(text)}\n{fence}"


def _block(block: Block) -> str:
    match block:
        case Headline(tone, word, text):
            return f"### {_MARKS[tone]}{word}: {_text(text)}"
        case Paragraph(text):
            return _text(text)
        case Remark(text):
            return f"> **Note:** {_text(text)}"
        case Facts(facts):
            return "\n".join(f"- **{_text(name)}:** {_text(value)}" for name, value in facts)
        case Quote(title, text) | Command(title, text):
            return f"**{_text(title)}**\n\n{_fenced(text)}"
        case Table(title, header, rows, text_columns):
            rule = [":--" if index in text_columns else "--:" for index in range(len(header))]
            lines = [
                "| " + " | ".join(cells) + " |"
                for cells in [map(_text, header), rule, *(map(_text, row) for row in rows)]
            ]
            return (f"**{_text(title)}**\n\n" if title else "") + "\n".join(lines)
