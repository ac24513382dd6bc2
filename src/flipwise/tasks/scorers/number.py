"""`number`: the final number, as a careful reader takes it. `last-number`: the naive rule."""

import re
from fractions import Fraction

from flipwise.core.types import Question
from flipwise.tasks.scorers.base import STATEMENT, Judgement, Scorer, clause_after, final_answer, last_box, last_matches

_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)%])-)?[$€£¥₹]? ?(?<![\d])"
    r"(?:(?:(?P<whole>\d{1,20}) )?(?P<over>\d{1,20})/(?P<under>\d{1,20})(?![\d.]\d)"
    r"|(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+))"
    r"(?: (?P<scale>thousand|million|billion)\b)?",
    re.ASCII,
)
_EXPONENT_FORM = re.compile(r"-?\d(?:\.\d{1,20})?[eE][-+]?\d{1,2}", re.ASCII)
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_MOST_DIGITS = 200
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_WORD = re.compile(rf"(?i)({'|'.join(_WORDS)})\b(?![- ](?:hundred|thousand|of)\b)")
_ANNOUNCEMENT = re.compile(rf"(?i)(?<!#)####(?!#)|{STATEMENT}")
_HEADING = re.compile(r"(?i)(?:step|part|case|method|day|year|week|month) \d|\d{1,2}[.)] +[*A-Z]")
_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bMrs)[.!?]\**(?:\s+|$)|\n")
_ASIDE = re.compile(r"[,;(] ?(?:since|because|as|which|given|assuming|not)\b| (?:since|because) ")
_PARENTHESIS = re.compile(r"(?<=[\w*]) \((?!or\b)[^()]{0,80}\)(?=[\s*]*$)")
_HEDGE = re.compile(r"[\w% ]{0,12},? or (?:maybe |perhaps |possibly )?")
_OPERATOR = re.compile(r" ?[-+*/×÷=] ?$")
_CONDITION = re.compile(
    r"(?i)\b(?:for|in|after|over|per|every|each|within|on|during|across|among|than|by|at|from|all)"
    r"(?: (?:the|a|all|these|those|his|her|their|first|next|last|other|of))* ?$"
)
_CUT_OFF = re.compile(r"(?i)(?:\b(?:the|a|an|to|of|and|is|are|we|that|by|with)|[-+=,(])\s*$")
_BOLD = re.compile(r"\*\*([^*\n]{1,80})\*\*")
_FRACTION = re.compile(r"\\[dt]?frac\{(\d{1,20})\}\{(\d{1,20})\}")
_MARKUP = re.compile(r"<<[^<>\n]{0,100}>>|\\[,!()\[\]]|\\(?=[$%])|\\(?:text|mathbf|textbf)\{|(?<=\w)\^\{?[23]\}?|[{}]")
_GROUP_SPACE = re.compile(r"(?<=\d)[\u00a0\u202f\u2009](?=\d{3})")


def _plain(text: str) -> str:
    text = _FRACTION.sub(r" \1/\2", text).replace("−", "-").replace("$-", "-$")
    return _GROUP_SPACE.sub(",", _MARKUP.sub("", text)).replace("  ", " ")


def _value(number: re.Match[str], scaled: bool = True) -> Fraction | int | None:
    value: Fraction | int
    if number["digits"]:
        if len(number["digits"]) > _MOST_DIGITS:
            return None
        value = (Fraction if "." in number["digits"] else int)(number["digits"].replace(",", ""))
    elif int(number["under"]):
        value = int(number["whole"] or 0) + Fraction(int(number["over"]), int(number["under"]))
    else:
        return None
    return value * (-1 if number["sign"] else 1) * (_SCALES.get(number["scale"], 1) if scaled else 1)


def _conclusion(sentence: str, question: str, earlier: str, announced: bool) -> str | None:
    """The number that a sentence is about, or "" if it hedges."""
    if _NUMBER.search(outside := _PARENTHESIS.sub("", sentence)):
        sentence = outside
    aside = _ASIDE.search(sentence)
    if aside and _NUMBER.search(sentence, 0, aside.start()) and (announced or "=" not in sentence[aside.end() :]):
        sentence = sentence[: aside.start()]
    for bold in reversed(_BOLD.findall(sentence)):
        if _NUMBER.search(bold) and not bold.endswith(":"):
            sentence = bold
            break
    result = sentence.rpartition("=")[2]
    is_sum = result != sentence and _NUMBER.search(result)
    sentence = result if is_sum else sentence
    numbers = list(_NUMBER.finditer(sentence))
    if not numbers:
        return None
    if len(numbers) > 1:
        first, second = numbers[:2]
        if _HEDGE.fullmatch(sentence, first.end(), second.start() + second[0].startswith(" ")):
            same_unit = not sentence[first.end() : second.start()].strip(", ").removesuffix("or").strip()
            if same_unit and "/" not in first[0] + second[0] and _value(first) != _value(second):
                return "" if announced or len(numbers) == 2 else numbers[-1][0].strip()
            numbers = numbers[:1] + numbers[2:]
    if is_sum or (announced and not sentence[: numbers[0].start()].strip(" *$")):
        numbers = numbers[:1]
    if len(numbers) > 1:
        # Set aside what the question gave, and what only qualifies the result ("for 3 days").
        given = {_value(number) for number in _NUMBER.finditer(question)}
        numbers = [n for n in numbers if _value(n) not in given] or numbers
        numbers = [n for n in numbers if not _CONDITION.search(sentence[: n.start()][-40:])] or numbers
        if (computed := _NUMBER.search(earlier.rpartition("=")[2])) and "=" in earlier:
            numbers = [n for n in numbers if _value(n) == _value(computed)] or numbers
    chosen = numbers[0 if announced else -1]
    return None if _OPERATOR.match(sentence, chosen.end()) else chosen[0].strip()


def _stated(text: str, question: str) -> str | None:
    box = last_box(text)
    for mark in last_matches(_ANNOUNCEMENT, text):
        if box and box[0] > mark.start():
            break
        line = _plain(clause_after(text, mark.end()))
        sentence, *rest = _SENTENCE_END.split(line, maxsplit=1)
        bare = _NUMBER.match(sentence.lstrip("*$ "))
        if _HEADING.match(line) or (mark[0] == "####" and not bare) or (box and "would" in mark[0]):
            continue
        # "Answer:" also opens a whole worked solution, whose first sentence is not its result.
        goes_on = any(rest) or len(text[mark.end() :].strip().splitlines()) > 1
        terse = bare and len(sentence.split()) <= 4 and "=" not in sentence
        if mark[0].endswith(":") and goes_on and not terse and (not mark.start() or "=" in text[mark.end() :]):
            continue
        if (found := _conclusion(sentence, question, text[: mark.start()][-400:], True)) is not None:
            return found
        if word := _WORD.match(sentence):
            return str(_WORDS.index(word[1].lower()))
    return _conclusion(_plain(box[1]), "", "", True) if box else None


def _implied(text: str, question: str) -> str | None:
    if _CUT_OFF.search(text[-40:]):
        return None
    text = _plain(text)
    sentences = _SENTENCE_END.split(text)
    for index in reversed(range(len(sentences))):
        if _NUMBER.search(sentences[index]):
            return _conclusion(sentences[index], question, " ".join(sentences[:index]), False)
    word = _WORD.fullmatch(text.strip(" .*\n"))
    return str(_WORDS.index(word[1].lower())) if word else None


def _gold(gold: str) -> Fraction | int | None:
    """A bare number, or the one after `####` in a worked solution."""
    text = _plain(gold.rpartition("####")[2]).strip()
    if _EXPONENT_FORM.fullmatch(text):  # how spreadsheets save some numbers
        return Fraction(text)
    number = _NUMBER.match(text)
    return _value(number) if number and not _NUMBER.search(text, number.end()) else None


def _judge(text: str, question: Question, truncated: bool) -> Judgement:
    asked = question.text[-1000:].rpartition("Question:")[2]
    found = final_answer(text, truncated, lambda t: _stated(t, asked), lambda t: _implied(t, asked))
    number = _NUMBER.search(found or "")
    if not number or _value(number) is None:
        return None, False
    # "3 million" answers both "how many?" and "how many millions?".
    scaled = not (number["scale"] and number["scale"] in asked and _value(number, False) == _gold(question.gold))
    return found, _value(number, scaled) == _gold(question.gold)


_NAIVE = re.compile(r"-?\d+(?:\.\d+)?")


def _last_number(text: str) -> str | None:
    numbers = _NAIVE.findall(text.replace(",", ""))
    return numbers[-1] if numbers else None


def _judge_last(text: str, question: Question, truncated: bool) -> Judgement:
    """Compares texts, as such scripts do, so `18.00` is not `18`."""
    found = _last_number(text)
    return found, found is not None and found == _last_number(question.gold)


number = Scorer("number", _judge, lambda gold: _gold(gold) is not None)
last_number = Scorer("last-number", _judge_last, lambda gold: _last_number(gold) is not None)
