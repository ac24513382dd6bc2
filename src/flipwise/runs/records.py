"""What a run folder stores. `docs/formats.md` describes each field."""

import hashlib
import zlib
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from flipwise.core.types import EngineInfo, Outcome, Question, Reply, Settings, Stop
from flipwise.core.version import __version__
from flipwise.tasks.outcomes import outcome_of
from flipwise.tasks.scorers.base import Scorer

FORMAT_VERSION = 1
Positive = Annotated[int, Meta(gt=0)]


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


class PassStart(Struct):
    """Written each time that a pass starts or is resumed."""

    number: int = field(name="pass")
    cache: Literal["flushed", "salted", "unknown"]
    engines: list[EngineInfo]
    started: str = field(default_factory=now)


class Manifest(Struct, kw_only=True):
    format: int = FORMAT_VERSION
    flipwise: str = __version__
    created: str = field(default_factory=now)
    label: str | None = None
    task: str
    scorer: str
    marker: str | None = None
    settings: Settings | None = None
    """None where an imported file does not tell."""
    logprobs: int = 0
    concurrency: Positive | None = None
    order: Literal["random", "file"] = "file"
    order_seed: int = 0
    passes: int = 1
    sequential: bool = False
    """A gate chose when to stop, so only the sequential test may judge this run."""
    source: str | None = None
    """The evaluator that an imported run came from."""
    source_settings: dict[str, Any] = {}
    built_in: bool = False
    """The questions are a built-in task's own, so they can be made again from its data."""
    trace_positions: Positive | None = None
    """Traces were cut to this many tokens, to fit a `.baseline` file."""
    command: str | None = None
    history: list[PassStart] = []
    notes: list[str] = []

    @property
    def engines(self) -> list[EngineInfo]:
        return self.history[-1].engines if self.history else []


class Record(Struct, kw_only=True, omit_defaults=True, gc=False):
    """An answer without its text, which is all that statistics need."""

    id: str
    pass_: int = field(name="pass")
    position: int
    """Its place in the pass's send order."""
    outcome: Outcome
    stop: Stop | None = None
    extracted: str | None = None
    digest: int | None = None
    """A checksum of the text."""
    marked: bool | None = None
    error: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    seconds: float | None = None
    replica: int = 0
    rank: int | None = None
    retries: int = 0
    timeouts: int = 0
    trace: tuple[int, int] | None = None
    """The offset and size of its tokens in `tokens.msgpack`."""
    offset: int = 0
    size: int = 0
    """Where its line stands in `answers.jsonl`. Set on reading."""

    @property
    def correct(self) -> bool:
        return self.outcome == "correct"

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"

    @property
    def truncated(self) -> bool:
        return self.stop == "length"


class Answer(Record, kw_only=True):
    text: str | None = None
    reasoning: str | None = None


def scored(
    question: Question, reply: Reply, scorer: Scorer, marker: str | None, pass_: int = 0, position: int = 0
) -> Answer:
    judgement = scorer.judge(reply.text, question, reply.stop == "length")
    return Answer(
        id=question.id,
        pass_=pass_,
        position=position,
        outcome=outcome_of(reply, judgement),
        stop=reply.stop,
        extracted=None if judgement[0] is None else judgement[0][:200],
        digest=zlib.crc32(f"{reply.reasoning or ''}{reply.text}".encode(errors="replace")),
        marked=marker in reply.text if marker else None,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        cached_tokens=reply.cached_tokens,
        rank=reply.rank,
        text=reply.text,
        reasoning=reply.reasoning,
    )


def drawn_order(questions: Sequence[Question], seed: int, number: int = 0) -> list[Question]:
    """Sorted by hash, so that the seed gives the same order on every Python."""
    return sorted(questions, key=lambda question: hashlib.blake2s(f"{seed}/{number}/{question.id}".encode()).digest())
