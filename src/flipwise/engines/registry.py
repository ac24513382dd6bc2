"""Finds out which engine the user named, and opens it."""

import asyncio

from flipwise.core.errors import EngineError, InputError, require
from flipwise.core.events import Notify
from flipwise.core.lazy import load
from flipwise.engines.base import Engine, RequestFailed
from flipwise.engines.http import Http
from flipwise.engines.openai import OpenAIServer, refused_key
from flipwise.engines.options import Connection, EngineLike
from flipwise.engines.shapes import Model, Models

SERVERS = {
    "vllm": "vllm_server:VllmServer",
    "sglang": "sglang_server:SglangServer",
    "llamacpp": "llamacpp_server:LlamaCppServer",
}
"""By the `owned_by` of /v1/models. Any other server is a plain OpenAI-compatible one."""

IN_PROCESS = {"hf": "hf:HfEngine", "vllm": "vllm_local:VllmEngine"}
_TRIES = 4


def in_process(target: EngineLike) -> str | None:
    """The class that runs this target in process, or None for a URL."""
    if isinstance(target, str):
        scheme, _, rest = target.partition(":")
        return None if rest.partition("/")[0].isdigit() else IN_PROCESS.get(scheme)  # vllm:8000 is a host
    if hasattr(target, "chat") and hasattr(target, "generate"):
        return IN_PROCESS["vllm"]
    require(callable(target), f"A {type(target).__name__} is not an engine. Give a URL, a vllm.LLM or a function.")
    return "function:FunctionEngine"


async def open_engine(target: EngineLike, connection: Connection, notify: Notify) -> Engine:
    if local := in_process(target):
        engine: Engine = load(f"engines.{local}")(target, connection, notify)
        return engine
    require(not connection.engine_args, "--engine-arg is for hf: and vllm: engines. For request fields use --extra.")
    http = Http(target, connection.key)
    try:
        model = _pick(await _list_models(http, connection.model), connection.model, http.address)
        kind = load(f"engines.{SERVERS[model.owned_by]}") if model.owned_by in SERVERS else OpenAIServer
        server: OpenAIServer = kind(http, model, connection, notify)
        await server.describe()
    except BaseException:
        await http.close()
        raise
    return server


async def _list_models(http: Http, wanted: str | None) -> list[Model]:
    for attempt in range(_TRIES):
        try:
            return (await http.json(Models, "/v1/models", seconds=8)).data
        except RequestFailed as failure:
            if failure.status in (401, 403):
                raise refused_key(http.address) from None
            if failure.status in (404, 405) and wanted:
                return [Model(wanted)]
            if failure.trouble != "transient" or attempt == _TRIES - 1:
                fix = "Check the URL, and that the server has finished starting"
                if failure.status == 404:
                    fix = "Check the URL. If the server has no such list, name the model with --model"
                raise EngineError(
                    f"No engine answers at {http.address}/v1/models: {str(failure)[:200]}. {fix}."
                ) from None
            await asyncio.sleep(0.1 * 2**attempt)
    return []


def _pick(models: list[Model], wanted: str | None, address: str) -> Model:
    # Adapters have a parent, and aliases of one model share its root.
    own = {model.root or model.id: model for model in reversed(models) if not model.parent}
    matching = [model for model in models if model.id == wanted] if wanted else list(own.values())
    if len(matching) == 1 or (matching and wanted):
        return matching[0]
    served = ", ".join(model.id for model in models[:10]) or "none"
    problem = f"does not serve '{wanted}'" if wanted else "does not serve exactly one model"
    raise InputError(f"{address} {problem}. Choose with --model from: {served}.")
