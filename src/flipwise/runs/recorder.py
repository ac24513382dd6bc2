"""Asks one pass of questions, and scores and stores each answer as it arrives."""

from collections.abc import Callable, Container, Generator, Sequence
from contextlib import closing

from flipwise.core.errors import require
from flipwise.core.trace import Trace
from flipwise.core.types import Question, Reply, Request, Settings
from flipwise.runs.delivery import Delivery
from flipwise.runs.records import Answer, PassStart, drawn_order, scored
from flipwise.runs.session import Session, generation
from flipwise.runs.writer import RunWriter
from flipwise.tasks.scorers.base import Scorer


def check_budget(session: Session, settings: Settings) -> None:
    context = session.engines[0].info.context
    require(
        not context or settings.max_tokens < context or session.can("shorten"),
        f"The answers may take {settings.max_tokens:,} tokens, but the server's whole context is {context or 0:,}. "
        "Lower --max-tokens, or serve a longer context.",
    )


def record_pass(
    session: Session,
    writer: RunWriter,
    questions: Sequence[Question],
    scorer: Scorer,
    number: int,
    done: Container[str] = (),
    allowance: Callable[[], float] | None = None,
) -> Generator[tuple[Answer, Trace | None], None, None]:
    manifest = writer.manifest
    settings = manifest.settings or Settings()
    session.log = writer.log
    cache, salt = session.fresh_cache()
    manifest.history.append(PassStart(number, cache, session.infos))
    manifest.passes = max(manifest.passes, number + 1)
    writer.save_manifest()

    order = drawn_order(questions, manifest.order_seed, number) if manifest.order == "random" else questions
    missing = [(position, question) for position, question in enumerate(order) if question.id not in done]
    jobs = [generation(q.id, Request(q.prompt, settings, manifest.logprobs, salt)) for _, q in missing]
    writer.log(f"pass {number}: asking {len(jobs)} questions, cache {cache}")
    with closing(session.ask(jobs, manifest.concurrency or 1, allowance)) as arrivals:
        for index, delivery in arrivals:
            position, question = missing[index]
            answer = answer_from(delivery, question, scorer, manifest.marker, session)
            answer.pass_, answer.position = number, position
            trace = delivery.value.trace if delivery.value else None
            writer.add_vocabulary(session.engines[delivery.replica].vocabulary)
            writer.append(answer, trace)
            yield answer, trace


def finish_pass(session: Session, writer: RunWriter) -> None:
    session.finish_pass()
    for engine in session.engines:
        writer.add_vocabulary(engine.vocabulary)
    writer.manifest.history[-1].engines = session.infos
    writer.manifest.notes = list(dict.fromkeys(writer.manifest.notes + session.notes))
    writer.save_manifest()
    writer.sync()


def answer_from(
    delivery: Delivery[Reply], question: Question, scorer: Scorer, marker: str | None, session: Session
) -> Answer:
    if reply := delivery.value:
        answer = scored(question, reply, scorer, marker)  # first, since a weak password may be the right answer
        texts = answer.text, answer.reasoning, answer.extracted
        answer.text, answer.reasoning, answer.extracted = (t and session.redactor.known_keys(t) for t in texts)
    else:
        answer = Answer(id=question.id, pass_=0, position=0, outcome="failed", error=delivery.error)
    answer.seconds, answer.replica = delivery.seconds, delivery.replica
    answer.retries, answer.timeouts = delivery.retries, delivery.timeouts
    return answer
