"""Finds a scorer by its name, or makes one from a user's function."""

import re
from collections.abc import Callable, Sequence

from flipwise.core.errors import InputError
from flipwise.core.lazy import load
from flipwise.core.types import Question
from flipwise.tasks.scorers.base import Judgement, Scorer
from flipwise.tasks.user_code import is_reference, load_reference

ScorerLike = str | Scorer | Callable[[str, str], bool]
"""A name, `file.py:name`, or a function from the response and the gold answer to right or wrong."""

SCORERS = {
    "number": "number:number",
    "choice": "choice:choice",
    "math": "latex:math",
    "exact": "exact:exact",
    "last-number": "number:last_number",
    "sglang": "evaluators:sglang",
    "last-digits": "evaluators:last_digits",
    "lm-eval-strict": "evaluators:lm_eval_strict",
    "lm-eval-flexible": "evaluators:lm_eval_flexible",
    "simple-evals": "evaluators:simple_evals",
}
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,\d+")
"""It may be a number or a list. Scored as text it would quietly never match, so the user has to decide."""


def get_scorer(scorer: ScorerLike) -> Scorer:
    if isinstance(scorer, Scorer):
        return scorer
    if callable(scorer):
        return _from_function(scorer)
    if is_reference(scorer):
        found = load_reference(scorer)
        return get_scorer(getattr(found, "scorer", found))
    if scorer not in SCORERS:
        raise InputError(f"There is no scorer '{scorer}'. Choose from {', '.join(SCORERS)}, or give FILE.py:NAME.")
    built_in: Scorer = load(f"tasks.scorers.{SCORERS[scorer]}")
    return built_in


def stored_scorer(name: str, given: ScorerLike | None) -> Scorer:
    """The scorer that a run was scored with. A stored name never leads to importing code."""
    if given is None and name not in SCORERS:
        raise InputError(
            f"The baseline was scored by '{name}', which is not built in. If it is your own, pass it again with "
            "--scorer FILE.py:NAME. Otherwise score the baseline anew: flipwise rescore RUN --scorer S --out DIR."
        )
    scorer = get_scorer(name if given is None else given)
    if scorer.name != name:
        raise InputError(f"The baseline was scored by '{name}', not '{scorer.name}'. Use flipwise rescore first.")
    return scorer


def scorer_for(questions: Sequence[Question]) -> Scorer:
    """The scorer that suits most of these gold answers. The rest are then reported as unreadable."""
    sample = questions[:: max(1, len(questions) // 200)]
    for name in ("number", "choice"):
        scorer = get_scorer(name)
        if sum(scorer.reads_gold(q.gold) or bool(_DECIMAL_COMMA.fullmatch(q.gold)) for q in sample) > len(sample) / 2:
            return scorer
    return get_scorer("exact")


def _from_function(function: Callable[[str, str], bool]) -> Scorer:
    name = f"custom {getattr(function, '__name__', type(function).__name__)}"

    def judge(text: str, question: Question, truncated: bool) -> Judgement:
        try:
            correct = function(text, question.gold)
        except Exception as error:
            raise InputError(f"The scorer '{name}' raised {error!r} on {question.id}.") from error
        if correct not in (True, False, None):
            raise InputError(f"The scorer '{name}' returned {correct!r}. It must return True, False or None.")
        return None if correct is None else text.strip()[-80:], bool(correct)

    return Scorer(name, judge, lambda gold: True)
