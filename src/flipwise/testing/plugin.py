"""The pytest plugin: the `flipwise_gate` fixture and `--flipwise-engine`."""

from collections.abc import Callable
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("flipwise")
    group.addoption("--flipwise-engine", metavar="E", help="The engine for flipwise_gate, where a test names none.")


@pytest.fixture
def flipwise_gate(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """Call it with a baseline, an engine and the options of `flipwise.gate`. Anything but a pass fails the test."""

    def gate(baseline: Any, engine: Any = None, **options: Any) -> Any:
        __tracebackhide__ = True
        from flipwise.core.errors import FlipwiseError
        from flipwise.testing.checks import assert_gate

        engine = engine or request.config.getoption("--flipwise-engine")
        try:
            if not engine:
                raise AssertionError(
                    "flipwise_gate needs an engine: pass one, or run pytest with --flipwise-engine URL."
                )
            result = assert_gate(baseline, engine, **options)
        except (AssertionError, FlipwiseError) as error:
            message = str(error)
        else:
            request.node.user_properties += [("flipwise_delta", result.delta), ("flipwise_requests", result.requests)]
            return result
        pytest.fail(message, pytrace=False)

    return gate
