"""The routes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse

from lipwise.configs.grammars import stock_grammars
from lipwise.models.stored import ModelError
from lipwise.service.codec import encode, schema, validated
from lipwise.service.messages import GrammarOptions, ServiceError
from lipwise.service.server import metrics
from lipwise.service.server.access import Access, Gate
from lipwise.service.server.bodies import parts, read_upload
from lipwise.service.server.sockets import Sockets
from lipwise.service.workers.profiles import ProfileStore
from lipwise.service.workers.streams import SHUTTING_DOWN, Streams

_PAGE = Path(__file__).parents[1] / "page"
# Not the system's table: on Windows it may call scripts text/plain, which browsers refuse.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".mp4": "video/mp4",
}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; worker-src 'self'; "
        "connect-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# FastAPI would otherwise export requests to whatever the environment's OTEL_ variables name.
_NO_TELEMETRY: Any = dict.fromkeys(["tracing", "metrics", "logs", "auto_configure"], False)
_PART_BYTES = 2**18
_STATUS = {
    "unauthorized": 401,
    "not_found": 404,
    "idle": 408,
    "too_large": 413,
    "too_long": 413,
    "picture_too_large": 413,
    "bad_media": 415,
    "internal": 500,
    "worker_lost": 503,
    "overloaded": 503,
    "too_many_uploads": 503,
    "shutting_down": 503,
}

type Handler = Callable[[Request], Awaitable[object]]


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


class _Routes:
    def __init__(self, streams: Streams, access: Access) -> None:
        self._streams, self._limits, self._access = streams, streams.limits, access
        self._profiles = ProfileStore(streams.limits)
        self._uploads = 0

    def endpoint(self, handle: Handler, public: bool) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            try:
                if not public:
                    self._access.check_token(request.headers)
                result = await handle(request)
            except ServiceError as error:
                metrics.ERRORS.labels(error.code).inc()
                status = _STATUS.get(error.code, 400)
                advice = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
                return _json(error.event(fatal=True), status, advice.get(status))
            except ClientDisconnect:
                return Response(status_code=400)
            return result if isinstance(result, Response) else _json(result)

        return respond

    async def page(self, request: Request) -> Response:
        # The name is only ever a key, so it cannot lead out of the folder.
        name = request.path_params.get("name", "index.html")
        files = {path.relative_to(_PAGE).as_posix(): path for path in _PAGE.rglob("*.*")}
        if name not in files:
            raise ServiceError("not_found", "the page has no such file")
        media_type = _MEDIA_TYPES.get(files[name].suffix, "application/octet-stream")
        return FileResponse(files[name], headers=_PAGE_HEADERS, media_type=media_type)

    async def health(self, request: Request) -> Response:
        ready = self._streams.pool.ready_workers and not self._streams.draining
        return _json({"status": "ok" if ready else "unavailable"}, 200 if ready else 503)

    async def metrics(self, request: Request) -> Response:
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    async def info(self, request: Request) -> object:
        return {"capture": self._limits.capture, "token_required": self._access.token_required}

    async def schema(self, request: Request) -> object:
        return _schema()

    async def grammars(self, request: Request) -> object:
        return stock_grammars()

    async def own_grammar(self, request: Request) -> object:
        with self._streams.pool.lease() as (worker, client):
            return await worker.call("own_grammar", client)

    async def check(self, request: Request) -> object:
        with self._upload_slot():
            body = parts(request, self._limits.max_message_bytes, self._limits.idle_seconds)
            options = validated(GrammarOptions, b"".join([part async for part in body]) or {})
            with self._streams.pool.lease() as (worker, client):
                return await _while_connected(request, worker.call("check", client, options))

    async def profiles(self, request: Request) -> object:
        return {"profiles": await asyncio.to_thread(self._profiles.folder.names)}

    async def delete_profile(self, request: Request) -> object:
        name = request.path_params["name"]
        try:
            await asyncio.to_thread(self._profiles.delete, name)
        except ModelError as error:
            raise ServiceError("bad_profile", str(error)) from error
        return {"deleted": name}

    async def recognize(self, request: Request) -> object:
        with self._upload_slot():
            recording, options = await read_upload(request, self._limits)
            with self._streams.pool.lease() as (worker, client):
                metrics.OPENED.labels("upload").inc()
                # In parts, so that neither process copies all of it or stalls its streams.
                with recording:
                    while part := recording.read(_PART_BYTES):
                        await worker.call("receive", client, part)
                return await _while_connected(request, worker.call("recognize", client, options))

    @contextmanager
    def _upload_slot(self) -> Iterator[None]:
        if self._streams.draining:
            raise ServiceError(SHUTTING_DOWN.code, SHUTTING_DOWN.message)
        if self._uploads >= (most := self._limits.max_uploads):
            raise ServiceError("too_many_uploads", f"the limit is {most} uploads at a time")
        self._uploads += 1
        try:
            yield
        finally:
            self._uploads -= 1


_schema = cache(schema)


async def _while_connected(request: Request, work: Awaitable[object]) -> object:
    """Once the body has been read, all that can come from the client is its leaving."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


def make_app(streams: Streams, access: Access, sockets: Sockets) -> FastAPI:
    # The documentation pages that FastAPI offers load their scripts from other hosts.
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, telemetry=_NO_TELEMETRY)
    routes = _Routes(streams, access)
    for method, path, handle, public in [
        ("GET", "/", routes.page, True),
        ("GET", "/page/{name:path}", routes.page, True),
        ("GET", "/healthz", routes.health, True),
        ("GET", "/v1/info", routes.info, True),
        ("GET", "/v1/schema", routes.schema, True),
        ("GET", "/v1/grammars", routes.grammars, True),
        ("GET", "/metrics", routes.metrics, False),
        ("GET", "/v1/grammar", routes.own_grammar, False),
        ("POST", "/v1/check", routes.check, False),
        ("GET", "/v1/profiles", routes.profiles, False),
        ("DELETE", "/v1/profiles/{name}", routes.delete_profile, False),
        ("POST", "/v1/recognize", routes.recognize, False),
    ]:
        app.router.add_route(path, routes.endpoint(handle, public), [method])
    app.router.add_websocket_route("/v1/stream", sockets.stream)
    app.router.add_websocket_route("/v1/vosk", sockets.vosk)
    app.router.add_websocket_route("/", sockets.vosk_words)
    app.router.add_websocket_route("/v1/live", sockets.live)
    if access.origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=access.origins, allow_methods=["*"], allow_headers=["*"]
        )
    app.add_middleware(Gate, access=access)
    return app
