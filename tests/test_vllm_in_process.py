import sys

import flipwise
from tests.conftest import cli
from tests.fake_vllm import vllm


def test_an_llm_object_gets_the_whole_slice_as_one_greedy_batch(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", vllm)
    llm = vllm.LLM("model", max_model_len=500)
    result = flipwise.run("gsm8k", llm, limit=200)
    [(size, sampling)] = llm.batches
    assert (size, sampling.temperature, sampling.logprobs) == (result.correct, 0, 5)
    assert result.failures == {"the prompt is longer than max_model_len (500)": 200 - size}


def test_without_vllm_the_message_says_where_to_install():
    assert "environment that has it" in cli("run", "smoke", "--engine", "vllm:model", code=2).stderr
