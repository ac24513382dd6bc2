"""A result as one JSON object."""

import dataclasses
import json
from typing import Any

import msgspec


def to_json(result: Any) -> str:
    """ASCII only, so that no model text can steer the terminal that shows it."""
    if isinstance(result, list):
        tasks = [
            {"name": t.name, "scorer": t.scorer, "description": t.description, "settings": t.settings} for t in result
        ]
        result = {"tasks": tasks}
    return json.dumps(msgspec.json.decode(msgspec.json.encode(_public(result))), indent=2).replace("\x7f", "\\u007f")


def _public(value: Any) -> Any:
    """Fields that are hidden from `repr` hold whole runs, and stay out."""
    if dataclasses.is_dataclass(value):
        return {field.name: _public(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr}
    return [_public(item) for item in value] if isinstance(value, list) else value
