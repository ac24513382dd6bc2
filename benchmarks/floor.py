"""The least that a Python client can do: send each question, and decode each reply.

python floor.py URL QUESTIONS.jsonl COUNT LOGPROBS
"""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp


async def main(url, file, count, logprobs):
    rows = iter(Path(file).read_bytes().splitlines()[: int(count)])
    options = {"model": "fake", "temperature": 0}
    if int(logprobs):
        options |= {"logprobs": True, "top_logprobs": int(logprobs)}
        options |= {"return_token_ids": True, "return_tokens_as_token_ids": True}

    async def worker(session):
        for row in rows:
            body = options | {"messages": [{"role": "user", "content": json.loads(row)["question"]}]}
            async with session.post(f"{url}/v1/chat/completions", json=body) as response:
                json.loads(await response.read())

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(worker(session) for _ in range(128)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
