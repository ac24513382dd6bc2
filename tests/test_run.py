import json
import random
from pathlib import Path

import pytest
from aiohttp import web

import flipwise
from flipwise import Connection, InputError
from tests.conftest import cli, read_rows
from tests.fake_server import Say, error, token_id
from tests.simulated import index_of, right

KINDS = ["vllm", "sglang", "llamacpp", "openai"]


@pytest.mark.parametrize("api", ["chat", "completion"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_server_is_asked_greedily_and_its_tokens_are_kept(serve, questions, kind, api):
    server = serve(right, kind)
    result = flipwise.run(questions(5), server.url + "/v1/", settings={"api": api}, out="run")
    assert (result.scored, result.correct, result.engines[0].model) == (5, 5, "fake")

    body = server.asks[0].body
    sampling = body.get("sampling_params", body)
    assert (sampling["temperature"], sampling["presence_penalty"], sampling["frequency_penalty"]) == (0, 0, 0)
    assert sampling["repeat_penalty" if kind == "llamacpp" else "repetition_penalty"] == 1
    assert None not in body.values()

    row = read_rows(flipwise.export(result, "run.jsonl"))[0]
    assert row["token_texts"] == ["The", " answer", " is", " 7", "."]
    if kind == "openai":
        assert row["top_logprobs_by_text"][0][0] == ["The", pytest.approx(-0.1)]
    else:
        assert row["token_ids"][0] == token_id("The")
        assert row["top_logprobs"][0][:2] == [
            [token_id("The"), pytest.approx(-0.1)],
            [token_id("<0>"), pytest.approx(-3.1)],
        ]
        assert len(row["top_logprobs"][0]) == 5


def test_each_pass_is_flushed_and_sent_in_a_fresh_recorded_order(serve, questions):
    server = serve(right)
    result = flipwise.run(questions(30), Connection(server.url, concurrency=1), repeats=2)
    sent = [[f"q{index_of(ask.prompt)}" for ask in server.asks[start : start + 30]] for start in (0, 30)]
    assert server.flushes == 2
    assert sent[0] != sent[1]
    assert sent == [[record.id for record in records] for records in result.run.fair_passes]


def test_file_order_without_logprobs_replays_a_job_as_it_was(serve, questions):
    server = serve(right, "sglang")
    flipwise.run(
        questions(9), Connection(server.url, concurrency=1), order="file", logprobs=0, settings={"api": "completion"}
    )
    assert [index_of(ask.prompt) for ask in server.asks] == list(range(9))
    assert {ask.request.path for ask in server.asks} == {"/v1/completions"}
    assert not any("logprob" in name or "return" in name for name in server.asks[0].body)


@pytest.mark.parametrize(("kind", "flush"), [("vllm", False), ("vllm", None), ("sglang", False)])
def test_an_unconfirmed_flush_is_replaced_by_a_salt_for_each_pass(serve, questions, kind, flush, monkeypatch):
    monkeypatch.setattr("flipwise.engines.vllm_server._FLUSH_TRIES", 1)
    server = serve(right, kind, flush=flush)
    result = flipwise.run(questions(3), server.url, repeats=2)
    assert [start.cache for start in result.run.manifest.history] == ["salted", "salted"]
    assert len({ask.body["cache_salt"] for ask in server.asks}) == 2


def test_llama_cpp_reuses_no_cache_and_a_plain_server_gets_a_note(serve, questions):
    llama, plain = serve(right, "llamacpp"), serve(right, "openai")
    assert not flipwise.run(questions(2), llama.url).notes
    assert llama.asks[0].body["cache_prompt"] is False
    assert "neither a cache flush" in flipwise.run(questions(2), plain.url).notes[0]


@pytest.mark.parametrize("refused", [["logprobs"], ["repetition_penalty"], ["logprobs", "repetition_penalty"]])
def test_a_server_that_refuses_optional_fields_still_works(serve, questions, refused):
    server = serve(lambda ask: error(400, "bad field") if set(refused) & set(ask.body) else right(ask), "openai")
    result = flipwise.run(questions(20), Connection(server.url, concurrency=2))
    assert result.correct == 20
    assert any("refuses logprobs" in note for note in result.notes) == ("logprobs" in refused)
    assert len(server.asks) < 30


def test_a_refused_prompt_does_not_switch_logprobs_off_or_get_retried(serve, questions):
    server = serve(lambda ask: error(400, "maximum context length") if index_of(ask.prompt) == 0 else right(ask))
    result = flipwise.run(questions(4), Connection(server.url, concurrency=1), order="file")
    assert result.failures == {"HTTP 400: maximum context length": 1}
    assert (result.retries, result.accuracy) == (0, 1)
    assert all(record.trace for record in result.run.records if not record.failed)


def test_five_percent_of_failing_requests_leave_the_score_unchanged(serve, questions):
    rng = random.Random(0)

    def healthy(ask):
        return right(ask) if index_of(ask.prompt) % 3 else "The answer is 0."

    async def flaky(ask):
        fault = rng.randrange(100)
        if fault in (2, 3):
            if fault == 3:
                await (half := web.StreamResponse(headers={"Content-Length": "999"})).prepare(ask.request)
                await half.write(b'{"choices": [')
            ask.request.transport.abort()
        return {0: error(500), 1: error(503), 4: Say("The ans", "abort")}.get(fault) or healthy(ask)

    clean, faulty = (flipwise.run(questions(900), serve(model).url) for model in (healthy, flaky))
    assert (faulty.scored, faulty.correct) == (clean.scored, clean.correct) == (900, 600)
    assert faulty.retries > 25


def test_requests_that_still_fail_are_not_scored_and_resume_asks_only_them(serve, questions):
    server = serve(lambda ask: error(500, "out of memory") if index_of(ask.prompt) < 3 else right(ask))
    command = ["run", questions(10), "--engine", server.url, "--out", "run", "--retries", 1]
    first = cli(*command, code=4)
    assert "3 requests failed" in first.words and "out of memory" in first.words and "--resume" in first.words
    assert cli("show", "run", "--json").json["accuracy"] == 1

    server.model, before = right, len(server.asks)
    assert cli(*command, "--resume", "--json").json["scored"] == 10
    assert len(server.asks) - before == 3
    assert cli(*command, "--resume", "--repeats", 2, "--json").json["scored"] == 20


def test_resume_refuses_other_settings_questions_or_models_and_nothing_is_overwritten(serve, questions):
    server, file = serve(right), questions(6)
    flipwise.run(file, server.url, out="run")
    stored = Path("run/answers.jsonl").read_bytes()
    for options, message in [
        ({}, "already holds a run"),
        ({"resume": True, "settings": {"max_tokens": 9}}, "max_tokens"),
        ({"resume": True, "limit": 3}, "questions"),
        ({"resume": True, "scorer": "exact"}, "scorer"),
    ]:
        with pytest.raises(InputError, match=message):
            flipwise.run(file, server.url, out="run", **options)
    with pytest.raises(InputError, match=r"another engine.*other"):
        flipwise.run(file, serve(right, name="other").url, out="run", resume=True, repeats=2)
    with pytest.raises(InputError, match="not empty"):
        flipwise.run(file, server.url, out=".")
    assert Path("run/answers.jsonl").read_bytes() == stored


def test_two_writers_cannot_share_a_run(serve, questions):
    server, refusals = serve(right), []

    def second_writer(event):
        if not refusals:
            refusals.append(cli("run", questions(4), "--engine", server.url, "--out", "run", "--resume", code=2))

    assert flipwise.run(questions(4), server.url, out="run", notify=second_writer).scored == 4
    assert "Another flipwise is writing" in refusals[0].stderr


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_key_or_model_is_one_message_before_any_question(serve, kind):
    server = serve(right, kind, key="sk-right-key")
    assert "refused the API key" in cli("run", "smoke", "--engine", server.url, "--api-key", "x", code=2).stderr
    wrong_model = cli("run", "smoke", "--engine", server.url, "--api-key", "sk-right-key", "--model", "m", code=2)
    assert "Choose with --model from: fake" in wrong_model.stderr
    assert not server.asks and not list(Path().glob("flipwise-runs/*"))


def test_a_wrong_url_is_one_message(serve):
    server = serve(right)
    assert "HTTP 404" in cli("run", "smoke", "--engine", server.url + "/nope", code=4).stderr
    server.stop()
    assert cli("run", "smoke", "--engine", server.url, code=4).stderr.count("\n") == 1
    assert "is not an engine" in cli("run", "smoke", "--engine", "llama", code=2).stderr


def test_an_engine_that_fails_everything_is_not_asked_everything(serve, questions):
    server = serve(lambda ask: error(500))
    result = flipwise.run(questions(1000), Connection(server.url, concurrency=8, retries=1), repeats=2)
    assert (result.exit_code, result.scored, result.accuracy) == (4, 0, None)
    assert len(server.asks) < 100


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_no_key_reaches_the_run_folder_or_the_output(serve, questions, kind):
    key = "sk-very-secret-123"
    server = serve(lambda ask: f"my key is {key}" if index_of(ask.prompt) else error(400, f"bad {key}"), kind, key=key)
    Path("my.log").write_text(f"args: {key} admin_api_key='other-secret'\nready\n")
    done = cli(
        "run", questions(3), "--engine", server.url, "--api-key", key, "--out", "run", "--attach", "my.log", code=4
    )
    stored = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file()).decode(errors="replace")
    assert "ready" in Path("run/attached/my.log").read_text()
    assert key not in stored + done.words and "other-secret" not in stored


def test_replicas_share_the_load_and_each_answer_names_its_own(serve, questions):
    servers = [serve(right, "sglang", ranks=2) for _ in range(2)]
    result = flipwise.run(questions(200), [server.url for server in servers])
    assert min(len(server.asks) for server in servers) > 40
    assert {(record.replica, record.rank) for record in result.run.records} == {(0, 0), (0, 1), (1, 0), (1, 1)}
    with pytest.raises(InputError, match="one model"):
        flipwise.run(questions(2), [servers[0].url, serve(right, name="other").url])


def test_outcomes_markers_and_a_silently_lowered_budget(serve, questions):
    says = [
        Say("#### 7"),
        Say(" "),
        Say("So" + "total" * 60, "length"),
        Say("First we add 3 and", "length"),
        Say("No idea."),
        Say("#### 0"),
        Say("", "length", reasoning="again and " * 30),
        Say("#### 14\nNow let me also", "length"),
    ]
    task = flipwise.Task("marked", questions(8), "number", marker="####")
    result = flipwise.run(task, serve(lambda ask: says[index_of(ask.prompt)]).url, out="run")
    assert result.outcomes == {
        "failed": 0,
        "correct": 2,
        "empty": 1,
        "loop": 2,
        "truncated": 1,
        "no_answer": 1,
        "wrong": 1,
    }
    assert (result.truncated, result.without_marker) == (4, 5)
    shown = cli("show", "run").words
    assert "context limit before --max-tokens" in shown and "% of the answers are empty" in shown
    assert [view["question"]["id"] for view in cli("show", "run", "--outcome", "loop", "--json").json["selected"]] == [
        "q2",
        "q6",
    ]
    assert "First we add 3 and" in cli("show", "run", "--question", "q3").stdout


def test_llama_cpp_tokens_without_an_entry_keep_the_others_aligned(serve, questions):
    def reply(ask):
        whole = server.reply(Say("a b c d"), ask)
        entries = whole["choices"][0]["logprobs"]["content"]
        entries[3] |= {"logprob": 0.0, "top_logprobs": []}
        del entries[1]
        return web.json_response(whole)

    server = serve(reply, "llamacpp")
    [row] = read_rows(flipwise.export(flipwise.run(questions(1), server.url), "run.jsonl"))
    assert [top and top[0][0] for top in row["top_logprobs"]] == [token_id("a"), [], token_id(" c"), []]


def test_a_full_shared_context_lowers_the_concurrency(serve, questions):
    server = serve(
        lambda ask: error(500, "Context size has been exceeded.") if ask.in_flight > 2 else right(ask),
        "llamacpp",
        hold=0.005,
    )
    assert flipwise.run(questions(40), Connection(server.url, retries=1)).scored == 40
    assert server.peak > 2


def test_a_function_is_an_engine_also_inside_a_running_event_loop(questions):
    import asyncio

    async def notebook_cell():
        return flipwise.run(
            questions(5), lambda prompts: [str(index_of(p) + 7) if index_of(p) else None for p in prompts]
        )

    result = asyncio.run(notebook_cell())
    assert (result.correct, result.outcomes["failed"]) == (4, 1)
    with pytest.raises(InputError, match="one text"):
        flipwise.run(questions(5), lambda prompts: "7")


def test_request_options_reach_the_server(serve, questions):
    server = serve(right)
    extra = ["--extra", "top_k=3", "--extra", json.dumps({"chat_template_kwargs": {"thinking": False}})]
    cli(
        "run",
        questions(1),
        "--engine",
        server.url,
        "--system",
        "Be brief.",
        "--temperature",
        0.5,
        "--max-tokens",
        9,
        *extra,
    )
    body = server.asks[0].body
    assert (body["temperature"], body["max_tokens"], body["top_k"]) == (0.5, 9, 3)
    assert (body["messages"][0]["content"], body["chat_template_kwargs"]) == ("Be brief.", {"thinking": False})


@pytest.mark.parametrize("api", ["chat", "completion"])
def test_an_sglang_adapter_is_asked_for_by_its_path(serve, questions, api):
    server = serve(right, "sglang")
    server.listing["parent"] = "base"
    flipwise.run(questions(1), Connection(server.url, model="fake"), settings={"api": api})
    assert server.asks[0].body["lora_path"] == "fake"
