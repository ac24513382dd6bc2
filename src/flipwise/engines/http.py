"""HTTP to one server: every way that a request can go wrong becomes a `RequestFailed`."""

import asyncio
import os
import ssl
import time
import urllib.request
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec
from yarl import URL

from flipwise.core.errors import InputError
from flipwise.core.files import lenient_json, reading
from flipwise.core.limits import MB
from flipwise.engines.base import RequestFailed, Trouble

Shape = TypeVar("Shape")

INFO_SECONDS = 15
_LONGEST_WAIT = 120


def root_url(address: str) -> URL:
    """The server's root. Health, flush and tokenizer paths live there, not under /v1."""
    try:
        url = URL(address if "://" in address else f"http://{address}")
        is_address = url.scheme in ("http", "https") and url.host and ("://" in address or url.explicit_port)
    except ValueError:
        is_address = False
    if not is_address:
        raise InputError(
            f"'{address}' is not an engine. Give a URL such as http://localhost:8000, hf:MODEL or vllm:MODEL."
        )
    path = url.path.rstrip("/").removesuffix("/completions").removesuffix("/chat").removesuffix("/v1")
    return url.with_path(path)


class Http:
    def __init__(self, address: str, key: str | None) -> None:
        url = root_url(address)
        self._root = str(url).rstrip("/")
        self.address = str(url.with_user(None)).rstrip("/")
        self._headers = {"Content-Type": "application/json"}
        if key and not url.user:
            self._headers["Authorization"] = f"Bearer {key}"
        # aiohttp's trust_env would look this up again, in a thread, for every request.
        direct = urllib.request.proxy_bypass(f"{url.host}:{url.port}")
        self._proxy = None if direct else urllib.request.getproxies().get(url.scheme)
        trust: ssl.SSLContext | bool = True
        if url.scheme == "https" or (self._proxy or "").startswith("https"):
            trust = _trusted_certificates()
        self._client = aiohttp.ClientSession(
            # Engines close a connection that has been idle for 5 seconds.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2, ssl=trust),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._client.close()

    async def send(
        self,
        path: str,
        body: Mapping[str, Any] | None = None,
        seconds: float = INFO_SECONDS,
        most_bytes: int = 16 * MB,
        headers: Mapping[str, str] | None = None,
    ) -> bytearray:
        """GET, or POST if there is a body."""
        try:
            async with self._client.request(
                "GET" if body is None else "POST",
                self._root + path,
                data=None if body is None else msgspec.json.encode(body),
                headers={**self._headers, **headers} if headers else self._headers,
                proxy=self._proxy,
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as response:
                data = bytearray()
                while chunk := await response.content.readany():
                    data += chunk
                    if len(data) > most_bytes:
                        raise RequestFailed("refused", f"the reply went past {most_bytes / MB:.0f} MB without ending")
        except asyncio.TimeoutError:
            raise RequestFailed("timeout", f"no answer within {seconds:g} s") from None
        except aiohttp.ClientSSLError as error:
            raise RequestFailed(
                "refused", f"TLS failed ({error.__cause__}); set SSL_CERT_FILE to trust a private CA"
            ) from None
        except aiohttp.ClientConnectorError as error:
            raise RequestFailed("down", f"no connection to {error.host}:{error.port}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise RequestFailed("transient", f"the connection broke ({type(error).__name__})") from None
        if response.status != 200:
            raise _failure(response.status, data, response.headers.get("Retry-After"))
        return data

    async def json(self, shape: type[Shape], path: str, body: Mapping[str, Any] | None = None, **options: Any) -> Shape:
        return decode(await self.send(path, body, **options), shape)

    async def optional(self, path: str, body: Mapping[str, Any] | None = None, **options: Any) -> dict[str, Any]:
        """For endpoints that a server may lack or lock."""
        try:
            return await self.json(dict, path, body, **options)
        except RequestFailed:
            return {}


def _trusted_certificates() -> ssl.SSLContext:
    context = ssl.create_default_context()
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE"):
        with reading(Path(bundle)):
            context.load_verify_locations(bundle)
    return context


def decode(data: bytearray, shape: type[Shape]) -> Shape:
    try:
        try:
            return msgspec.json.decode(data, type=shape)
        except (msgspec.DecodeError, UnicodeError):
            return msgspec.convert(lenient_json(data.decode(errors="replace")), shape)
    except (ValueError, msgspec.ValidationError, RecursionError):
        raise RequestFailed("transient", f"the reply is not the expected JSON: {_message(data)}") from None


def _message(data: bytearray) -> str:
    """An error body may be nested, flat, a string, plain text or empty."""
    try:
        found: Any = msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        found = data[:2000].decode(errors="replace")
    for key in ("error", "message", "detail"):
        if isinstance(found, dict) and found.get(key):
            found = found[key]
    return " ".join(str(found)[:2000].split()) or "(empty)"


def _failure(status: int, data: bytearray, retry_after: str | None) -> RequestFailed:
    message = _message(data)
    trouble: Trouble = "transient" if status in (408, 409, 429) or (status >= 500 and status != 501) else "refused"
    if "Context size has been exceeded" in message:  # llama.cpp's slots share one buffer
        trouble = "crowded"
    elif "does not match the expected" in message or "Failed to parse input" in message:
        trouble = "refused"
    return RequestFailed(trouble, f"HTTP {status}: {message}", status, min(_seconds(retry_after), _LONGEST_WAIT))


def _seconds(retry_after: str | None) -> float:
    if not retry_after or retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after or 0)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except ValueError:
        return 0.0
