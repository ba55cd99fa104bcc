"""The web application: the page's files, and a small JSON interface to the sessions."""

import json
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import mdpkit as mk
from mdpkit.errors import ModelError, NotConverged
from mdpkit.playground.catalogue import Catalogue
from mdpkit.playground.controls import table
from mdpkit.playground.guards import LocalOnly
from mdpkit.playground.session import Session
from mdpkit.playground.store import Store
from mdpkit.playground.warming import Warmer
from mdpkit.playground.world import FILE_NAME

LARGEST_REQUEST = 65_536  # bytes
MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

Endpoint = Callable[[Request], Awaitable[Response]]


def create_app(catalogue: Catalogue, warmer: Warmer) -> Starlette:
    store = Store()

    def open_scene(_: str, request: dict[str, Any]) -> Response:
        key = store.reserve()
        try:
            with store.holding(key) as slot, warmer.promptly():
                slot.session = Session(catalogue, table(request.get("settings", {}), "settings"))
                return answer(slot.session, request | {"do": "look"}, key=key)
        except Exception:
            store.close(key)
            raise

    def answer(session: Session, request: dict[str, Any], **more: Any) -> Response:
        with warmer.promptly(session.now.scene if request.get("do") == "move" else None):
            frame = session.obey(request)
        return _json(frame | more | {"compiling": not warmer.prepared(session.now.scene)})

    def with_session(handle: Callable[[Session, dict[str, Any]], Response]) -> Endpoint:
        def held(key: str, request: dict[str, Any]) -> Response:
            with store.holding(key) as slot, warmer.promptly():
                assert slot.session is not None
                return handle(slot.session, request)

        return _threaded(held)

    async def close_scene(request: Request) -> Response:
        store.close(request.path_params["key"])
        return Response(status_code=204)

    routes = [
        *_pages(),
        Route("/api/controls", _fixed(json.dumps(catalogue.describe()).encode(), "application/json")),
        Route("/api/scenes", _threaded(open_scene), methods=["POST"]),
        Route("/api/scenes/{key}", with_session(answer), methods=["POST"]),
        Route("/api/scenes/{key}", close_scene, methods=["DELETE"]),
        Route("/api/scenes/{key}/script", with_session(lambda s, _: _json(s.script())), methods=["POST"]),
        Route("/api/scenes/{key}/world", with_session(_world_file), methods=["POST"]),
    ]
    handlers = dict.fromkeys((HTTPException, ModelError, NotConverged), _refused)
    return Starlette(routes=routes, middleware=[Middleware(LocalOnly)], exception_handlers=handlers)


def _pages() -> list[Route]:
    """A route for each shipped file, read now, so that no request ever leads to the disk."""
    return [
        Route("/" + file.name.removesuffix("index.html"), _fixed(file.read_bytes(), MEDIA_TYPES[suffix]))
        for file in (files("mdpkit.playground") / "static").iterdir()
        if (suffix := file.name.rpartition(".")[2]) in MEDIA_TYPES
    ]


def _fixed(content: bytes, media_type: str) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        return Response(content, media_type=media_type)

    return endpoint


def _threaded(handle: Callable[[str, dict[str, Any]], Response]) -> Endpoint:
    """Work is done off the event loop, so that one tab's long run does not hold up another's."""

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(handle, request.path_params.get("key", ""), await _body(request))

    return endpoint


async def _body(request: Request) -> dict[str, Any]:
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        raise HTTPException(415, "a request must be sent as application/json")
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_REQUEST:
            raise HTTPException(413, f"a request can have up to {LARGEST_REQUEST:,} bytes")
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        raise ModelError("the request is not valid JSON") from None
    return table(parsed, "the request")


def _world_file(session: Session, request: dict[str, Any]) -> Response:
    model = session.now.world.model
    name = FILE_NAME if getattr(model, "layout", None) is None else "world.toml"
    with TemporaryDirectory() as folder:
        mk.save(model, path := Path(folder, name))
        disposition = {"content-disposition": f'attachment; filename="{name}"'}
        return Response(path.read_bytes(), headers=disposition, media_type="application/octet-stream")


def _json(content: Any, status: int = 200) -> Response:
    text = json.dumps(content, allow_nan=False, separators=(",", ":"))
    return Response(text, status, media_type="application/json")


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    return _json({"error": str(error)}, 400)
