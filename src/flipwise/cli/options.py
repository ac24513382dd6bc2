"""Options that several commands share. Each has the name of the API's parameter that it fills."""

import shlex
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

import flipwise
from flipwise.core.errors import InputError

if TYPE_CHECKING:
    pass

Decorator = Callable[[Any], Any]


def option(usage: str, help: str, name: str | None = None, **more: Any) -> Decorator:
    """`usage` is as the help shows it, such as `--limit N`. One without a value is a flag."""
    flag, _, value = usage.partition(" ")
    more = more | ({"metavar": value, "show_default": True} if value else {"is_flag": True})
    return click.option(flag, *([name] if name else []), help=help, **more)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


base = click.argument("baseline", metavar="BASE")
out = option("--out DIR", "The folder to write.  [default: under flipwise-runs/]")
new_folder = option("--out DIR", "The new run's folder.", required=True)
margin = option("--margin SHARE", "The drop that a pass rules out, as 0.03 or 3%.", default="3%")
first = option("--first N", "Only the first N questions.", type=int)
data = option("--data PATH", "The data set's file or folder.  [default: $FLIPWISE_DATA, else Hugging Face]")
scorer = option("--scorer NAME", "number, choice, math, exact, last-number, or FILE.py:NAME.")
own_scorer = option("--scorer FILE.py:NAME", "The baseline's scorer, if it is your own.")
question = option("--question ID", "Show this question in full.")
json = option("--json", "Print one JSON object.")
page = together(json, option("--html FILE", "Also write a self-contained page."))
reports = together(
    page,
    option("--markdown FILE", "Also write the verdict as Markdown."),
    option("--junit FILE", "Also write the verdict as JUnit XML."),
)
pairing = together(
    option("--common", "Compare only the questions that the runs share."),
    option("--allow WHAT", "Allow a deliberate difference in prompts, gold, scorer or settings.", multiple=True),
)
imported = together(
    option("--metric NAME", "Which of an evaluator's metrics to take."),
    option("--filter NAME", "Which of lm-eval's filters to take."),
)
engine = together(
    option("--engine E", "A URL (repeat for replicas), hf:MODEL or vllm:MODEL.", multiple=True, required=True),
    option("--model NAME", "The served model.  [default: detected]"),
    option("--api-key KEY", "[default: $FLIPWISE_API_KEY, else $OPENAI_API_KEY]"),
    option("--concurrency C", "Requests in flight.  [default: the baseline's, else 64 a replica]", type=int),
    option("--timeout SECONDS", "For one request.  [default: 600 or more]", type=float),
    option("--retries N", "Further tries of a failed request.", default=5),
    option("--serve CMD", "Start the server with this shell command, and stop it after."),
    option("--serve-timeout SECONDS", "For the server to get ready.", type=float, default=1800),
    option("--engine-arg NAME=VALUE", "An argument for hf: or vllm:, such as quantization=fp8.", multiple=True),
)
selection = together(
    option("--limit N", "Only the first N questions.", type=int),
    option("--sample N", "A seeded sample of N questions.", type=int),
    option("--seed S", "The sample's seed.", default=0),
    option("--subject NAME", "Only this subject; may be repeated.", multiple=True),
    data,
    option("--id-column NAME", "In a file of questions: the column of ids."),
    option("--prompt-column NAME", "The column of prompts or chat messages."),
    option("--gold-column NAME", "The column of right answers."),
)
request = together(
    option("--max-tokens N", "The most tokens in an answer.  [default: the task's]", type=int),
    option("--temperature T", "[default: 0, greedy]", type=float),
    option("--system TEXT", "A system prompt."),
    option("--stop TEXT", "A stop string, in place of the task's; may be repeated.", multiple=True),
    option("--api chat|completion", "[default: the task's]"),
    option("--extra NAME=JSON", "A further request field, or a JSON object of them.", multiple=True),
)


def gathered(given: dict[str, Any]) -> dict[str, Any]:
    """The API's arguments: the groups of options above become one object each."""

    def take(names: str) -> dict[str, Any]:
        return {name: given.pop(name) for name in names.split()}

    if "engine" in given:
        fields = take("engine model api_key concurrency timeout retries serve serve_timeout")
        given["engine"] = flipwise.Connection(**fields, engine_args=assignments(given.pop("engine_arg"), "engine-arg"))
    if "subject" in given:
        given["columns"] = flipwise.Columns(*take("id_column prompt_column gold_column").values())
        given["subjects"] = listed(",".join(given.pop("subject")))
    if "extra" in given:
        optional = {"stop": given.pop("stop") or None, "extra": assignments(given.pop("extra"), "extra") or None}
        given["settings"] = take("max_tokens temperature system api") | optional
    return given


def listed(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def assignments(given: Iterable[str], name: str) -> dict[str, Any]:
    """`NAME=VALUE`, where the value is JSON or else text, or a whole JSON object."""
    from json import loads

    found: dict[str, Any] = {}
    for text in given:
        key, equals, value = text.partition("=")
        try:
            if text.lstrip().startswith("{"):
                found |= loads(text)
            elif equals:
                found[key.replace("-", "_")] = loads(
                    {"True": "true", "False": "false", "None": "null"}.get(value, value)
                )
            else:
                raise InputError(f"--{name} takes NAME=VALUE or a JSON object, not '{text}'.")
        except (ValueError, RecursionError) as error:
            if "{" in (text.lstrip()[:1], value[:1]):
                raise InputError(f"--{name} is not valid JSON: {error}.") from error
            found[key.replace("-", "_")] = value
    return found


def command_line() -> str:
    return shlex.join(["flipwise", *sys.argv[1:]])
