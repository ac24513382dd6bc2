"""`choice`: the letter of a multiple-choice answer."""

import re

from flipwise.core.types import Question
from flipwise.tasks.scorers.base import STATEMENT, Judgement, Scorer, clause_after, final_answer, last_box, last_matches

_ANNOUNCEMENT = re.compile(
    rf"(?i){STATEMENT}|(?<!other )(?<!wrong )(?<!incorrect )\b(?:option|choice|statement|letter)(?: is\b:?|:)"
    r"|\b(?:corresponds to|matches|which is)(?= \**(?:option|choice) )"
    r"|\bI(?: would|'d| will|'ll)? (?:choose|pick|select|go with)"
)
_DECORATION = re.compile(
    r"(?i)\\(?:boxed|text|textbf|mathrm|mathbf)|\\[()\[\]]|[*_$`{}\"“”]|\b(?:option|choice|letter) "
)
_LETTER = re.compile(
    r"(?i)\s*(?:(?:either|clearly|therefore|thus|hence|then|probably|likely|most likely) )?"
    r"[(\[']?([A-J])(?![\w’]|'\w|-\w|\.\w)"
)
_SECOND_LETTER = re.compile(r"[)\]]?(?:,? (?:or|and) |/|, )\(?[A-Ja-j](?:[).,]|$| (?:or|and|are|is)\b)")
_SENTENCE = re.compile(r" (?!is\b|because|since|as\b|or\b|and\b)[a-z]")
_CALLED_RIGHT = re.compile(r"\b([A-J])\)?\*{0,2} is (?:the )?(?:correct|right|best)\b")
_BRACKETED = re.compile(r"(?:\(|\*\*|(?<![\w(]))([A-J])(?:\)|\*\*)")
_BOLD_LETTER = re.compile(r"\*\*\(?([A-J])[.)*]")
_CONCLUDING = re.compile(r"(?:So|Therefore|Thus|Hence)\b[^*]{0,80}" + _BOLD_LETTER.pattern)
_OPTION_LINE = re.compile(r"(?m)^[ *(]{0,4}([A-J])[.)] ")
_OPTION = re.compile(r"(?m)^\(?([A-J])[.)] (.+)$")


def _leading_letter(clause: str) -> str | None:
    """The letter that a clause starts with, or "" if it offers two."""
    clause = _DECORATION.sub("", clause).rstrip()
    letter = _LETTER.match(clause)
    if not letter:
        return None
    if _SECOND_LETTER.match(clause, letter.end()):
        return ""
    is_a_word = letter[1] in "aAI" and _SENTENCE.match(clause, letter.end())
    return None if is_a_word else letter[1].upper()


def _quoted_option(clause: str, question: str) -> str | None:
    said = clause.strip(" .*$\n").casefold()
    letters = {letter for letter, option in _OPTION.findall(question) if option.strip(" .$").casefold() == said}
    return letters.pop() if len(letters) == 1 else None


def _stated(text: str, question: str) -> str | None:
    box = last_box(text)
    for mark in last_matches(_ANNOUNCEMENT, text):
        if box and box[0] > mark.start():
            break
        clause = clause_after(text, mark.end())
        if (found := _leading_letter(clause)) is not None or (found := _quoted_option(clause, question)):
            return found
    return _leading_letter(box[1]) if box else None


def _implied(text: str, question: str) -> str | None:
    if called := _CALLED_RIGHT.findall(text):
        return str(called[-1])
    lines = text.strip().splitlines() or [""]
    if len(set(_OPTION_LINE.findall(text))) <= 1:
        for line in (lines[-1], lines[0]):
            if (found := _leading_letter(line)) is not None and not re.match(r"\W*\w \w", line):
                return found
        if len(letters := set(_BRACKETED.findall(lines[-1]))) == 1:
            return str(letters.pop())
    elif len(lines[-1].strip(" .*()")) == 1:
        return _leading_letter(lines[-1])
    elif concluding := _CONCLUDING.match(lines[-1]):
        return concluding[1]
    elif len(bold := set(_BOLD_LETTER.findall(text))) == 1 and _BOLD_LETTER.search(f"{lines[0]} {lines[-1]}"):
        return str(bold.pop())
    return _quoted_option(text, question)


def _gold(gold: str) -> str | None:
    letter = gold.strip(" \n().").upper()
    return letter if re.fullmatch("[A-J]", letter) else None


def _judge(text: str, question: Question, truncated: bool) -> Judgement:
    asked = question.text[-4000:]
    # With a budget of one or two tokens, the letter is the whole answer.
    truncated = truncated and len(text.strip(" \n().*")) > 1
    found = final_answer(text, truncated, lambda t: _stated(t, asked), lambda t: _implied(t, asked))
    return found, found is not None and found == _gold(question.gold)


choice = Scorer("choice", _judge, lambda gold: _gold(gold) is not None)
