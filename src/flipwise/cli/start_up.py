"""Savings that are safe only in a process of flipwise's own, so the Python API does without them."""

import gc
import os
import re
from collections.abc import Sequence


def economise(arguments: Sequence[str]) -> None:
    gc.set_threshold(200_000)  # imports and replies make many objects, and hardly any cycles
    if any(re.search(r"hf:|vllm:|\.py\b|^--serve|^demo$", argument) for argument in arguments):
        return  # other people's code runs in or under this process
    # The arrays here are small, and starting a pool of BLAS threads costs more than all work on them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if any(argument.startswith("--engine") for argument in arguments):
        _import_aiohttp_without_certificates()


def _import_aiohttp_without_certificates() -> None:
    """It parses the system's certificates twice on import. `Http` loads them itself, where it needs TLS."""
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    import aiohttp  # noqa: F401

    if before is None:
        del os.environ["SSL_CERT_FILE"]
    else:
        os.environ["SSL_CERT_FILE"] = before
