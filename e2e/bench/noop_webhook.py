"""A mutating webhook that allows every write unchanged: the least that a webhook can cost.

python -m e2e.bench.noop_webhook PEM_FILE PORT --listen=HOST:PORT
"""

import argparse
import asyncio
import json
import ssl

from aiohttp import web


async def serve(pem_file: str, port: int, listen: str) -> None:
    """Answers reviews over TLS on `port`, and serves /readyz and /metrics at `listen`."""
    reviews = 0

    async def review(request: web.Request) -> web.Response:
        nonlocal reviews
        asked = json.loads(await request.read())
        reviews += 1
        answer = {"uid": asked["request"]["uid"], "allowed": True}
        return web.json_response(
            {"apiVersion": asked["apiVersion"], "kind": asked["kind"], "response": answer}
        )

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(text=f"reviews {reviews}\n")

    app = web.Application()
    app.add_routes([web.post("/", review), web.get("/readyz", metrics), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem_file)
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
    host, _, plain_port = listen.rpartition(":")
    await web.TCPSite(runner, host, int(plain_port)).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pem_file", help="the serving certificate and its key")
    parser.add_argument("port", type=int)
    parser.add_argument("--listen", required=True)
    asyncio.run(serve(**vars(parser.parse_args())))
