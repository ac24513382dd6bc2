"""Options that several commands share."""

import inspect
import shlex
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

import flipwise
from flipwise.core.errors import InputError

if TYPE_CHECKING:
    from flipwise.engines.options import Connection


def option(help: str, *names: str, metavar: str | None = None, **more: Any) -> Any:
    return Option(*names, help=help, metavar=metavar, **more)


Base = Annotated[
    Path, Argument(metavar="BASE", help="The baseline: a run, a .baseline file or an evaluator's results.")
]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A run, or an evaluator's results.")]
TaskName = Annotated[str, Argument(metavar="TASK", help="A built-in task, a file of questions, or FILE.py:NAME.")]
Out = Annotated[Path | None, option("The folder to write. [default: under flipwise-runs/]", metavar="DIR")]
NewFolder = Annotated[Path, option("The new run's folder.", metavar="DIR")]
Margin = Annotated[str, option("The drop that a pass rules out, as 0.03 or 3%.", metavar="SHARE")]
First = Annotated[int | None, option("Only the first N questions.", metavar="N")]
Data = Annotated[
    Path | None, option("The data set's file or folder. [default: $FLIPWISE_DATA, else Hugging Face]", metavar="PATH")
]
Scorer = Annotated[str | None, option("number, choice, math, exact, last-number, or FILE.py:NAME.", metavar="NAME")]
OwnScorer = Annotated[str | None, option("The baseline's scorer, if it is your own.", metavar="FILE.py:NAME")]
Question = Annotated[str | None, option("Show this question in full.", metavar="ID")]
Common = Annotated[bool, option("Compare only the questions that the runs share.", "--common")]
Allow = Annotated[
    list[str] | None, option("Allow a deliberate difference in prompts, gold, scorer or settings.", metavar="WHAT")
]
Metric = Annotated[str | None, option("Which of an evaluator's metrics to take.", metavar="NAME")]
Filter = Annotated[str | None, option("Which of lm-eval's filters to take.", metavar="NAME")]
Json = Annotated[bool, option("Print one JSON object.", "--json")]
Html = Annotated[Path | None, option("Also write a self-contained page.", metavar="FILE")]
Markdown = Annotated[Path | None, option("Also write the verdict as Markdown.", metavar="FILE")]
Junit = Annotated[Path | None, option("Also write the verdict as JUnit XML.", metavar="FILE")]


class EngineOptions(NamedTuple):
    engine: Annotated[list[str], option("A URL (repeat for replicas), hf:MODEL or vllm:MODEL.", metavar="E")]
    model: Annotated[str | None, option("The served model. [default: detected]", metavar="NAME")] = None
    api_key: Annotated[str | None, option("[default: $FLIPWISE_API_KEY, else $OPENAI_API_KEY]", metavar="KEY")] = None
    concurrency: Annotated[
        int | None, option("Requests in flight. [default: the baseline's, else 64 a replica]", metavar="C")
    ] = None
    timeout: Annotated[float | None, option("For one request. [default: 600 or more]", metavar="SECONDS")] = None
    retries: Annotated[int, option("Further tries of a failed request.", metavar="N")] = 5
    serve: Annotated[
        str | None, option("Start the server with this shell command, and stop it after.", metavar="CMD")
    ] = None
    serve_timeout: Annotated[float, option("For the server to get ready.", metavar="SECONDS")] = 1800
    engine_arg: Annotated[
        list[str] | None, option("An argument for hf: or vllm:, such as quantization=fp8.", metavar="NAME=VALUE")
    ] = None

    def connection(self) -> "Connection":
        fields = self._asdict()
        return flipwise.Connection(engine_args=assignments(fields.pop("engine_arg"), "engine-arg"), **fields)


class QuestionOptions(NamedTuple):
    limit: Annotated[int | None, option("Only the first N questions.", metavar="N")] = None
    sample: Annotated[int | None, option("A seeded sample of N questions.", metavar="N")] = None
    seed: Annotated[int, option("The sample's seed.", metavar="S")] = 0
    subject: Annotated[list[str] | None, option("Only this subject; may be repeated.", metavar="NAME")] = None
    data: Data = None
    id_column: Annotated[str | None, option("In a file of questions: the column of ids.", metavar="NAME")] = None
    prompt_column: Annotated[str | None, option("The column of prompts or chat messages.", metavar="NAME")] = None
    gold_column: Annotated[str | None, option("The column of right answers.", metavar="NAME")] = None

    def arguments(self) -> dict[str, Any]:
        columns = flipwise.Columns(self.id_column, self.prompt_column, self.gold_column)
        subjects = [name.strip() for given in self.subject or () for name in given.split(",")]
        return {
            "limit": self.limit,
            "sample": self.sample,
            "seed": self.seed,
            "subjects": subjects,
            "data": self.data,
            "columns": columns,
        }


class RequestOptions(NamedTuple):
    max_tokens: Annotated[int | None, option("The most tokens in an answer. [default: the task's]", metavar="N")] = None
    temperature: Annotated[float | None, option("[default: 0, greedy]", metavar="T")] = None
    system: Annotated[str | None, option("A system prompt.", metavar="TEXT")] = None
    stop: Annotated[
        list[str] | None, option("A stop string, in place of the task's; may be repeated.", metavar="TEXT")
    ] = None
    api: Annotated[str | None, option("chat or completion. [default: the task's]", metavar="KIND")] = None
    extra: Annotated[
        list[str] | None, option("A further request field, or a JSON object of them.", metavar="NAME=JSON")
    ] = None

    def settings(self) -> dict[str, Any]:
        return self._asdict() | {"stop": self.stop or None, "extra": assignments(self.extra, "extra") or None}


def assignments(given: list[str] | None, name: str) -> dict[str, Any]:
    """`NAME=VALUE`, where the value is JSON or else text, or a whole JSON object."""
    import json

    found: dict[str, Any] = {}
    for text in given or ():
        key, equals, value = text.partition("=")
        try:
            if text.lstrip().startswith("{"):
                found |= json.loads(text)
            elif equals:
                found[key.replace("-", "_")] = json.loads(
                    {"True": "true", "False": "false", "None": "null"}.get(value, value)
                )
            else:
                raise InputError(f"--{name} takes NAME=VALUE or a JSON object, not '{text}'.")
        except (ValueError, RecursionError) as error:
            if "{" in (text.lstrip()[:1], value[:1]):
                raise InputError(f"--{name} is not valid JSON: {error}.") from error
            found[key.replace("-", "_")] = value
    return found


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each group of options above as parameters of the command."""
    parameters = inspect.signature(command).parameters.values()
    groups = {p.name: p.annotation for p in parameters if hasattr(p.annotation, "_fields")}
    flat = [
        inner.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for outer in parameters
        for inner in (inspect.signature(outer.annotation).parameters.values() if outer.name in groups else [outer])
    ]

    @wraps(command)
    def call(**given: Any) -> None:
        built = {name: group(*map(given.pop, group._fields)) for name, group in groups.items()}
        command(**given, **built)

    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call


def command_line() -> str:
    return shlex.join(["flipwise", *sys.argv[1:]])
