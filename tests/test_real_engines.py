"""transformers in process, and a real llama-server, with SmolLM2-135M-Instruct."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import flipwise
from flipwise import Connection
from tests.conftest import DATA, cli, need
from tests.history import free_port

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HF = f"hf:{MODEL}"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    need(find_spec("transformers"), "needs the 'local' extra")
    return flipwise.run("smoke", HF, limit=16, repeats=2, out=tmp_path_factory.mktemp("original"))


@pytest.fixture(scope="module")
def llama_server(tmp_path_factory):
    need(shutil.which("llama-server"), "needs llama.cpp on the PATH")
    folder, source = tmp_path_factory.mktemp("gguf"), os.environ.get("FLIPWISE_TEST_GGUF")
    if not source:
        if not (converter := DATA.parent / "tools/make_gguf.py").is_file():
            pytest.skip(f"needs {MODEL} as an F16 GGUF file: set FLIPWISE_TEST_GGUF")
        subprocess.run([sys.executable, converter, MODEL, source := folder / "f16.gguf"], check=True)
    for kind in ("Q8_0", "Q4_0"):
        subprocess.run(["llama-quantize", source, folder / f"{kind}.gguf", kind], check=True, capture_output=True)
    port = free_port()
    # Left to these defaults, its answers would be sampled and penalised.
    flags = f"--port {port} -c 2048 -np 4 --temp 2 --repeat-penalty 3 --api-key sk-llama-secret"
    return lambda kind: Connection(
        f"127.0.0.1:{port}", api_key="sk-llama-secret", serve=f"llama-server -m {folder}/{kind}.gguf {flags}"
    )


def texts(summary):
    return {id: summary.run.answer(records[0]).text for id, records in summary.run.answered.items()}


def test_hf_decodes_as_greedy_generate_does(original):
    import transformers

    chat = transformers.pipeline("text-generation", MODEL, dtype="float32", device="cpu")
    for id in ("smoke-0", "smoke-1"):
        [reply] = chat(original.run.questions[id].prompt, do_sample=False, max_new_tokens=32)
        assert texts(original)[id] == reply["generated_text"][-1]["content"]
    assert (original.accuracy > 0.6, original.flip_rate) == (True, 0)


def test_hf_stops_at_stop_strings_and_the_token_limit_and_scores_choices(original):
    rows = [{"prompt": "The capital of France is", "gold": "Paris"}, {"prompt": "1, 2, 3, 4,", "gold": "Rome"}]
    task, completion = flipwise.Task("t", rows, "exact"), {"api": "completion", "max_tokens": 6}
    result = flipwise.run(task, HF, settings=completion | {"stop": ["."]})
    assert (texts(result), result.truncated) == ({"0": " Paris", "1": " 5, 6,"}, 1)
    chosen = flipwise.run(task, HF, limit=1, settings=completion | {"choices": [" Rome", " Paris"]})
    assert texts(chosen) == {"0": "Paris"}


def test_the_top_k_kl_is_a_close_lower_bound_of_the_exact_one(original):
    from flipwise.engines.hf import HfEngine

    rounded = Connection(HF, engine_args={"round_bits": 5})
    ours, theirs = (HfEngine(HF, connection, print) for connection in (Connection(HF), rounded))
    exact = []
    for records in original.run.answered.values():
        trace = original.run.trace(records[0])
        p, q = (engine.logprobs_after(trace.prompt_ids, trace.ids) for engine in (ours, theirs))
        exact += (p.exp() * (p - q)).sum(1).tolist()
    result = flipwise.drift(original, rounded, floor=HF)
    assert (result.changed, result.tokens) == (True, len(exact))
    assert f"--engine {HF}" not in flipwise.to_text(result)  # pasted without round_bits, it would judge the original
    print(f"top-k KL {result.mean_kl:.4f}, exact KL {sum(exact) / len(exact):.4f}")
    assert 0.8 <= result.mean_kl / (sum(exact) / len(exact)) <= 1


def test_llama_server_is_greedy_and_its_quantizations_are_told_apart(original, llama_server):
    base = flipwise.run("smoke", llama_server("Q8_0"), limit=16, repeats=2, out="base")
    assert sum(text == texts(original)[id] for id, text in texts(base).items()) >= 14
    assert b"sk-llama-secret" not in b"".join(path.read_bytes() for path in Path("base").iterdir())
    assert flipwise.gate(base, llama_server("Q4_0"), fail_on="changed").changed is True
    fine, coarse = (flipwise.drift(original, llama_server(kind), limit=6) for kind in ("Q8_0", "Q4_0"))
    assert 0 < 5 * fine.mean_kl < coarse.mean_kl


def test_the_demo_finds_the_damage(original):
    result = cli("demo", "--out", "demo", "--json")
    assert (result.json["verdict"], result.json["questions"]) == ("fail", 200)
    assert result.json["baseline_accuracy"] > 0.7
    assert "Warning" not in result.stderr and Path("demo/report.html").is_file()
    assert result.stderr.splitlines()[-1].startswith("Wrote the page")
