"""Loads `file.py:name` from the command line. Never call it with text from a stored file."""

import re
import runpy
import sys
from pathlib import Path
from typing import Any

from flipwise.core.errors import FlipwiseError, InputError, require

_REFERENCE = re.compile(r"(.+\.py)(?::(\w+))?")


def is_reference(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def load_reference(reference: str) -> Any:
    file, name = _REFERENCE.findall(reference)[0]
    require(Path(file).is_file(), f"{file} does not exist. Check the path.")
    sys.path.append(str(Path(file).parent))  # so that it can import its neighbours, as a script can
    try:
        names = runpy.run_path(file)
    except FlipwiseError:
        raise
    except Exception as error:
        raise InputError(f"Running {file} raised {error!r}.") from error
    name = name or "task"
    require(name in names, f"{file} defines no '{name}'. Name what to use, as {file}:NAME.")
    return names[name]
