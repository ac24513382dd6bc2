"""Writes a result's report files."""

from pathlib import Path
from typing import Any

from flipwise.core.errors import require
from flipwise.core.files import write_text
from flipwise.core.lazy import load

_FORMATS = {"junit": "junit:to_junit", "markdown": "markdown:to_markdown", "html": "page.html:to_html"}


def check_paths(**paths: str | Path | None) -> None:
    """Before any engine time is spent."""
    for name, path in paths.items():
        if path:
            require(not Path(path).is_dir(), f"--{name} {path} is a folder. Give a file name.")
            parent = next(folder for folder in Path(path).absolute().parents if folder.exists())
            require(parent.is_dir(), f"--{name} {path} cannot be written, since {parent} is a file.")


def write_reports(
    result: Any, *, html: str | Path | None = None, markdown: str | Path | None = None, junit: str | Path | None = None
) -> None:
    """Write a result as an HTML page, as Markdown, or (for verdicts) as JUnit XML."""
    for name, path in {"junit": junit, "markdown": markdown, "html": html}.items():
        if path:
            write_text(path, load(f"report.{_FORMATS[name]}")(result))
