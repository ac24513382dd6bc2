import sys

import pytest

import flipwise
from tests.fake_server import error
from tests.simulated import EXACT, Model

PLUGIN = """
def test_accuracy(flipwise_gate):
    assert flipwise_gate({baseline!r}, **{options!r}).verdict == "pass"
"""
MIXIN = """
import unittest
from flipwise.testing import AccuracyMixin

class TestEngine(AccuracyMixin, unittest.TestCase):
{attributes}
"""


@pytest.fixture
def baseline(serve, questions, tmp_path):
    run = flipwise.run(questions(300), serve(Model(EXACT, 300)).url, repeats=2, logprobs=0)
    return flipwise.export(run, tmp_path / "a.baseline").path


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (Model(EXACT, 300), {}, None),
        (
            Model(EXACT, 300, drop=0.3),
            {},
            ["FAIL *", "*baseline right*lost", "Flips*", "*flipwise compare*--question*"],
        ),
        (Model(EXACT, 300), {"first": 10}, ["INCONCLUSIVE *"]),
        (lambda ask: error(400), {}, ["UNDELIVERED *"]),
    ],
)
def test_only_a_pass_is_green(baseline, pytester, serve, model, options, words):
    pytester.makepyfile(PLUGIN.format(baseline=baseline, options=options))
    result = pytester.runpytest_subprocess("--flipwise-engine", serve(model).url)
    result.assert_outcomes(**{"failed" if words else "passed": 1})
    result.stdout.fnmatch_lines(words or [])
    assert [path.name for path in sorted(pytester.path.glob("flipwise-runs/*/*.[mx]*[dl]"))] == [
        "junit.xml",
        "report.md",
    ]


@pytest.mark.parametrize(
    ("drop", "attributes", "asked", "code"),
    [
        (0, {"baseline": True}, range(100, 300), 0),
        (0.3, {"baseline": True}, range(300), 1),
        (0, {"accuracy": 0.6, "num_questions": 50}, [50], 0),
        (0.3, {"accuracy": 0.7, "num_questions": None}, [300], 1),
    ],
)
def test_the_mixin_under_unittest(baseline, questions, pytester, serve, drop, attributes, asked, code):
    server = serve(Model(EXACT, 300, drop=drop))
    attributes = attributes | {"base_url": server.url, "task": str(questions(300))}
    attributes |= {"baseline": baseline} if "baseline" in attributes else {}
    lines = "\n".join(f"    {name} = {value!r}" for name, value in attributes.items())
    result = pytester.run(sys.executable, "-m", "unittest", pytester.makepyfile(MIXIN.format(attributes=lines)).stem)
    assert (result.ret, "Ran 1 test" in str(result.stderr), "ERROR" in str(result.stderr)) == (code, True, False)
    assert len(server.asks) in asked


def test_the_plugin_and_the_package_import_nothing_until_used(pytester):
    code = "import sys, flipwise.testing.plugin; assert not {'aiohttp', 'msgspec', 'numpy', 'rich'} & set(sys.modules)"
    assert pytester.runpython_c(code).ret == 0
