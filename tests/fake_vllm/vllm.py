"""As much of vLLM's Python interface as flipwise calls. It knows GSM8K's answers."""

from types import SimpleNamespace

from tests.simulated import knows_gsm8k

SamplingParams = SimpleNamespace


class Tokenizer:
    chat_template = "joined"

    def apply_chat_template(self, messages, **options):
        return messages[-1]["content"]

    def encode(self, text, **options):
        return list(text.encode())

    def decode(self, tokens, **options):
        return bytes(tokens).decode()


def _listed(tokens):
    return [{token: SimpleNamespace(logprob=-0.1, decoded_token=chr(token))} for token in tokens]


class LLM:
    def __init__(self, model, max_model_len=2048):
        self.llm_engine = SimpleNamespace(model_config=SimpleNamespace(model=model, max_model_len=max_model_len))
        self.batches = []

    def get_tokenizer(self):
        return Tokenizer()

    def reset_prefix_cache(self):
        return True

    def chat(self, conversations, sampling):
        self.batches.append((len(conversations), sampling))
        return [self._answer(messages[-1]["content"]) for messages in conversations]

    def generate(self, prompts, sampling, use_tqdm):
        return [SimpleNamespace(prompt_logprobs=_listed(prompt["prompt_token_ids"])) for prompt in prompts]

    def _answer(self, prompt):
        text = knows_gsm8k(prompt)
        output = SimpleNamespace(
            text=text, token_ids=text.encode(), finish_reason="stop", logprobs=_listed(text.encode())
        )
        return SimpleNamespace(outputs=[output], prompt_token_ids=prompt.encode())
