"""Tables name their entries as `module:attribute`, so that only what is used gets imported."""

from importlib import import_module
from typing import Any


def load(reference: str) -> Any:
    module, _, attribute = reference.partition(":")
    return getattr(import_module(f"flipwise.{module}"), attribute)
