"""`drift`: feeds the baseline's own answers through an engine, so that every position compares."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

import numpy as np

from flipwise.analysis.change import FALSE_ALARMS
from flipwise.analysis.divergence import whole_text
from flipwise.analysis.kl import Measured, summarise
from flipwise.analysis.replay import request_settings
from flipwise.analysis.tokens import Tokens
from flipwise.core.errors import EngineError, Exit, InputError, require, require_at_least
from flipwise.core.events import Notify, Progress, silent
from flipwise.core.trace import Trace
from flipwise.core.types import Request
from flipwise.engines.base import Engine, RequestFailed
from flipwise.engines.options import Connection, EngineLike
from flipwise.runs.baseline_file import full_questions
from flipwise.runs.delivery import Job
from flipwise.runs.opening import RunLike, open_run
from flipwise.runs.records import drawn_order
from flipwise.runs.run import Run
from flipwise.runs.session import Session
from flipwise.stats.permutation import p_larger

_TOP = 20
_AT_ONCE = 8
"""Prompt logprobs hold the whole vocabulary for every position, so few requests fill a GPU's memory."""
_LEAST_RATIO, _LEAST_KL = 2.0, 1e-6


@dataclass(frozen=True)
class Drift(Measured):
    baseline: str
    changed: bool | None
    floor: Measured | None
    ratio: float | None
    p_value: float | None
    notes: list[str]
    run: Run = field(repr=False, compare=False)
    kl_is_lower_bound: bool = True

    @property
    def exit_code(self) -> Exit:
        return Exit.UNDELIVERED if self.failures or (self.floor and self.floor.failures) else Exit.OK


@dataclass(frozen=True)
class _Recorded:
    id: str
    request: Request
    trace: Trace
    text: str


def drift(
    baseline: RunLike,
    engine: EngineLike,
    *,
    floor: EngineLike | None = None,
    limit: int = 100,
    data: str | Path | None = None,
    notify: Notify = silent,
) -> Drift:
    """Measure an engine on the baseline's own tokens. `floor` is the baseline's engine, for the noise."""
    require_at_least(1, limit=limit)
    base = open_run(baseline)
    recorded = _recorded(base, limit, data)
    measured, notes = _measure(base, recorded, Connection.of(engine), "drift", notify)
    noise = None
    if floor is not None:
        noise, more = _measure(base, recorded, Connection.of(floor), "floor", notify)
        notes += more
    changed = ratio = p_value = None
    if noise:
        shared = [(kl, noise.by_question[id]) for id, kl in measured.by_question.items() if id in noise.by_question]
        p_value = p_larger(([float(ours > theirs)], [float(theirs > ours)]) for ours, theirs in shared)
        ratio = measured.mean_kl / noise.mean_kl if noise.mean_kl else None
        larger = measured.mean_kl > max(_LEAST_RATIO * noise.mean_kl, _LEAST_KL)
        changed = True if larger and p_value <= FALSE_ALARMS else None if larger or noise.broken else False
        if measured.broken and not noise.broken:
            changed = True
    return Drift(
        **vars(measured),
        baseline=str(base.path),
        changed=changed,
        floor=noise,
        ratio=ratio,
        p_value=p_value,
        notes=notes,
        run=base,
    )


def _recorded(base: Run, limit: int, data: str | Path | None) -> list[_Recorded]:
    found: list[_Recorded] = []
    for question in drawn_order(full_questions(base, data), 0):
        record = next((record for record in base.answered.get(question.id, ()) if record.trace), None)
        if record and (trace := base.trace(record)) and trace.width and trace.has_ids:
            request = Request(question.prompt, request_settings(base))
            found.append(_Recorded(question.id, request, trace, whole_text(base.answer(record))))
            if len(found) == limit:
                break
    require(
        found,
        f"{base.path} holds no token ids with logprobs. Record it on vLLM, SGLang, llama.cpp or hf:, "
        "with --logprobs 5.",
    )
    return found


def _measure(
    base: Run, recorded: Sequence[_Recorded], connection: Connection, label: str, notify: Notify
) -> tuple[Measured, list[str]]:
    forced: dict[int, tuple[Trace, list[float]]] = {}
    errors: Counter[str] = Counter()
    with Session(connection, notify) as session:
        engine = session.engines[0]
        require(
            session.can("force"),
            f"{engine.info.address} cannot score given tokens. drift works on vLLM, SGLang, llama.cpp and hf:.",
        )
        session.wait(_check_tokenizer(engine, recorded[:8]))
        session.fresh_cache()
        jobs = [Job(item.id, partial(_force, item)) for item in recorded]
        with closing(session.ask(jobs, connection.concurrency or min(_AT_ONCE, engine.concurrency))) as arrivals:
            for done, (index, delivery) in enumerate(arrivals, 1):
                if delivery.value:
                    forced[index] = delivery.value
                else:
                    errors[delivery.error or "unknown"] += 1
                notify(Progress(label, done, len(jobs)))
        if not forced:
            raise EngineError(f"{engine.info.address} scored none of the answers: {errors.most_common(1)[0][0]}")
        session.finish_pass()
        names = {**engine.vocabulary, **base.vocabulary}
        sides = [
            (recorded[i].id, Tokens.of(recorded[i].trace, names), Tokens.of(trace, names), own)
            for i, (trace, own) in sorted(forced.items())
        ]
        return summarise(session.infos[0], sides, dict(errors)), session.notes


async def _check_tokenizer(engine: Engine, recorded: Sequence[_Recorded]) -> None:
    """The recorded ids must spell the recorded text here too."""
    likeness = []
    for item in recorded:
        try:
            if len(item.text) > 1:
                spelled = (await engine.detokenize(item.trace.ids[:200]))[:300].strip()
                text = item.text[:300].strip()
                matched = sum(
                    block.size for block in SequenceMatcher(None, spelled, text, autojunk=False).get_matching_blocks()
                )
                likeness.append(matched / max(1, min(len(spelled), len(text))) * bool(spelled))
            elif item.trace.prompt and not item.text:
                likeness.append(float(await engine.tokenize(item.request) == item.trace.prompt_ids))
        except RequestFailed as failure:
            if failure.status not in (400, 500):  # which an id beyond the vocabulary gives
                raise EngineError(f"Could not check the tokenizer of {engine.info.address}: {failure}") from failure
            likeness.append(0.0)
    if likeness and np.mean(likeness) < 0.85:
        raise InputError(
            f"{engine.info.address} has another tokenizer than the baseline, so their tokens do not compare. "
            "Use flipwise gate."
        )


async def _force(item: _Recorded, engine: Engine) -> tuple[Trace, list[float]]:
    prompt = item.trace.prompt_ids or await engine.tokenize(item.request)
    tokens = item.trace.ids[: max(1, (engine.info.context or 10**9) - len(prompt) - 8)]
    try:
        return await engine.force(prompt, tokens, _TOP)
    except RequestFailed as failure:
        if failure.status != 400 or "logprobs" not in str(failure):
            raise
        return await engine.force(prompt, tokens, item.trace.width)  # the server allows fewer
