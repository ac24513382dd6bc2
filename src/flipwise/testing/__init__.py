"""Glue for test suites: an assertion, a unittest mixin and a pytest plugin. Imports nothing until used."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flipwise.testing.checks import AccuracyMixin as AccuracyMixin
    from flipwise.testing.checks import assert_accuracy as assert_accuracy
    from flipwise.testing.checks import assert_gate as assert_gate
    from flipwise.testing.checks import assert_pass as assert_pass
else:

    def __getattr__(name: str) -> Any:
        if name not in ("AccuracyMixin", "assert_accuracy", "assert_gate", "assert_pass"):
            raise AttributeError(f"module 'flipwise.testing' has no attribute '{name}'")
        from flipwise.testing import checks

        return getattr(checks, name)
