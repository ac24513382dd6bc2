"""Draws a result for a terminal, or as plain text."""

import io
import shutil
from collections.abc import Iterable
from typing import IO, Any

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from flipwise.report.blocks import Block, Command, Facts, Headline, Paragraph, Quote, Remark, Table, one_line, printable
from flipwise.report.words.registry import blocks_for

WIDTH = 80
_STYLES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "plain": "bold"}


def to_text(result: Any) -> str:
    """A result as the terminal shows it, without colour."""
    text = io.StringIO()
    _draw(blocks_for(result), Console(file=text, width=WIDTH, color_system=None, force_jupyter=False), text)
    return text.getvalue()


def print_result(result: Any, file: IO[str]) -> None:
    width = max(40, min(WIDTH, shutil.get_terminal_size().columns)) if file.isatty() else WIDTH
    _draw(blocks_for(result), Console(file=file, width=width), file)


def _draw(blocks: Iterable[Block], console: Console, file: IO[str]) -> None:
    previous = None
    for block in blocks:
        with console.capture() as captured:
            if previous and not (type(previous) is type(block) and isinstance(block, Remark | Command)):
                console.print()
            if isinstance(block, Command):
                console.print(Text(one_line(block.purpose) + ":", "dim"))
                console.print(Text(f"  {one_line(block.line)}", "cyan"), soft_wrap=True)  # whole, for pasting
            else:
                console.print(*_parts(block), sep="\n")
        file.writelines(f"{line.rstrip(' ')}\n" for line in captured.get().split("\n")[:-1])
        previous = block


def _parts(block: Headline | Paragraph | Remark | Facts | Table | Quote) -> list[RenderableType]:
    match block:
        case Headline(tone, word, text):
            return [_labelled([(Text(word, _STYLES[tone]), Text(one_line(text), "bold"))])]
        case Paragraph(text):
            return [Text(one_line(text))]
        case Remark(text):
            return [_labelled([(Text("Note", "yellow"), Text(one_line(text)))])]
        case Facts(rows):
            return [_labelled((Text(one_line(name), "dim"), Text(one_line(value))) for name, value in rows)]
        case Quote(title, text):
            return [Text(one_line(title), "bold"), Padding(Text(printable(text) or "(empty)"), (0, 0, 0, 2))]
        case Table(title, header, rows, text_columns):
            grid = Grid(box=None, padding=(0, 0, 0, 2), header_style="dim")
            for index, name in enumerate(header):
                grid.add_column(Text(name), justify="left" if index in text_columns else "right", overflow="fold")
            for row in rows:
                grid.add_row(*(Text(one_line(cell)) for cell in row))
            return [Text(one_line(title), "bold"), grid] if title else [grid]


def _labelled(rows: Iterable[tuple[Text, Text]]) -> Grid:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid
