import pytest

import flipwise
from flipwise.core.secrets import Redactor


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("serve m --api-key SECRET-1 SECRET-2 --port 1", "serve m --api-key [redacted] --port 1"),
        ("x --api-key=SECRET-1,SECRET-2 -hft SECRET-3", "x --api-key=[redacted] -hft [redacted]"),
        ("api_key=['SECRET-1', 'SECRET-2'], port=1", "api_key=['[redacted]'], port=1"),
        ("api_key=None, hf_token='SECRET-1'", "api_key=None, hf_token='[redacted]'"),
        ("Authorization: Basic SECRET-1", "Authorization: Basic [redacted]"),
        ("run --engine me:SECRET-1@host:1", "run --engine [redacted]@host:1"),
        ("at http://me:SECRET-1@host/v1?key=SECRET-2", "at http://[redacted]@host/v1?key=[redacted]"),
    ],
)
@pytest.mark.parametrize("known", [None, "SECRET-1"])
def test_every_labelled_key_is_hidden(text, expected, known):
    assert Redactor(known).text(text) == expected


def test_a_weak_password_that_is_also_the_answer_does_not_change_the_score(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    task = flipwise.Task("t", [{"prompt": "Which database?", "gold": "postgres"}])
    assert flipwise.run(task, lambda prompts: ["postgres"]).correct == 1
