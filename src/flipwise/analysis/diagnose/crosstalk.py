"""Finds text in an answer that belongs to another question."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

_WORDS = re.compile(r"\w+")
_SPAN = 4
_CHARACTERS = 1500
_FEWEST_HITS, _FEWEST_UNCALIBRATED = 2, 12


def _phrases(text: str) -> set[int]:
    words = _WORDS.findall(text if len(text) < 2 * _CHARACTERS else text[:_CHARACTERS] + text[-_CHARACTERS:])
    return {hash(tuple(words[start : start + _SPAN])) for start in range(len(words) - _SPAN + 1)}


class ForeignText:
    """Models share stock phrases, so the baseline's own answers set how much overlap is normal."""

    def __init__(self, prompts: Mapping[str, str], answers: Mapping[str, Sequence[str]]) -> None:
        self._prompts = prompts
        self._owners: dict[int, tuple[str, ...]] = {}
        for id, prompt in prompts.items():
            for phrase in _phrases(prompt).union(*map(_phrases, answers.get(id, ()))):
                self._owners[phrase] = (*self._owners.get(phrase, ())[:2], id)
        normal = sorted(self._overlap(id, texts[0])[0] for id, texts in answers.items() if texts and texts[0])
        self._line = max(_FEWEST_HITS, normal[int(0.99 * len(normal))] + 1) if normal else _FEWEST_UNCALIBRATED

    def _overlap(self, id: str, text: str) -> tuple[int, str | None]:
        hits: Counter[str] = Counter()
        for phrase in _phrases(text) - _phrases(self._prompts.get(id, "")):
            others = [owner for owner in self._owners.get(phrase, ()) if owner != id]
            if len(others) == 1:
                hits[others[0]] += 1
        return max(((count, owner) for owner, count in hits.items()), default=(0, None))

    def source(self, id: str, text: str) -> str | None:
        """The other question whose prompt or answer this text repeats."""
        count, owner = self._overlap(id, text)
        return owner if count >= self._line else None
