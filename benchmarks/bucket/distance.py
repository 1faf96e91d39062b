"""``python -m benchmarks.bucket.distance PORT STORE_PORT``: adds 20 ms to each request."""

import asyncio
import contextlib
import sys

SECONDS = 0.02
_METHODS = (b"GET /", b"PUT /", b"HEAD /", b"POST /", b"DELETE /")


async def _pass_on(
    source: asyncio.StreamReader, target: asyncio.StreamWriter, delays: bool
) -> None:
    with contextlib.closing(target), contextlib.suppress(OSError):
        while data := await source.read(1 << 20):
            if delays and data.startswith(_METHODS):
                await asyncio.sleep(SECONDS)
            target.write(data)
            await target.drain()


async def _serve(port: int, store_port: int) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", store_port, limit=1 << 20)
        await asyncio.gather(_pass_on(reader, requests, True), _pass_on(answers, writer, False))

    await (await asyncio.start_server(connect, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(*map(int, sys.argv[1:3])))
