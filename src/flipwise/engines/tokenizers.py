"""A request's prompt as token ids, by a Hugging Face tokenizer."""

from typing import Any

from flipwise.core.errors import require
from flipwise.core.types import Request


def encode(tokenizer: Any, request: Request) -> list[int]:
    if not request.is_chat:
        return list(tokenizer.encode(request.prompt))
    require(
        getattr(tokenizer, "chat_template", None),
        "This model has no chat template. Use an instruct model, or --api completion.",
    )
    template = request.settings.extra.get("chat_template_kwargs", {})
    text = tokenizer.apply_chat_template(request.messages, tokenize=False, add_generation_prompt=True, **template)
    return list(tokenizer.encode(text, add_special_tokens=False))  # the template holds the BOS
