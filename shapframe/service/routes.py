"""The HTTP side: paths, limits, headers and the log. No request's values reach that log."""

import json
import logging
import time
import traceback
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import partial
from importlib.resources import files
from typing import Any

import pandas as pd
from anyio import move_on_after
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shapframe.core.files.formats import compact_json
from shapframe.errors import FieldError, collected_warnings
from shapframe.runtime.progress import progress_bar
from shapframe.service import answers, openapi
from shapframe.service.access import Access
from shapframe.service.served import ServedModel
from shapframe.service.what_if import WhatIf

Endpoint = Callable[[Request], Awaitable[Response]]

log = logging.getLogger("shapframe.service")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_SCRIPTS = ("main", "list", "row", "form", "curve", "dom")
_FILES = {
    "/": "service/page/index.html",
    "/page/page.css": "reports/page.css",
    "/page/waterfall.js": "reports/waterfall.js",
    "/page/layout.css": "service/page/layout.css",
    **{f"/page/{name}.js": f"service/page/{name}.js" for name in _SCRIPTS},
}
_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_DISCARDING_SECONDS = 2
_MOST_WARNINGS, _LONGEST_WARNING = 4, 800
"""Proxies refuse an answer whose headers pass 4 KB. The length is in characters of JSON."""


def application(
    served: ServedModel, rows: pd.DataFrame | None, id: Hashable, access: Access, max_bytes: int
) -> Starlette:
    """The application of `app`."""
    id_fields = ["id"] if id in (None, "id") else ["id", str(id)]
    verbs: dict[str, answers.Verb] = {"explain": partial(answers.contributions, served)}
    if served.reasons:
        verbs["reasons"] = served.reasons
    columns = {n: list(_first_call(partial(verb, [served.typical]))) for n, verb in verbs.items()}
    if any(id in names for names in columns.values()):
        raise ValueError(f"The answers have a column {id!r} of their own. Rename that field.")
    described = openapi.document(served, columns, id_fields, max_bytes, bool(access.token))
    page = WhatIf(served, rows, id)
    _first_call(partial(page.explanation, {}))

    async def health(request: Request) -> Response:
        return _json({"status": "ok", "model": served.title, "fingerprint": served.fingerprint})

    async def describe(request: Request) -> Response:
        return _json(described | {"servers": [{"url": request.scope.get("root_path") or "/"}]})

    posts: dict[str, Callable[[Any], Any]] = {"/reasons": _without_reasons}
    for name, verb in verbs.items():
        posts[f"/{name}"] = partial(answers.answer, verb, served, id_fields)
    posts |= {f"/page/{name}": work for name, work in page.questions().items()}
    routes = [
        Route("/health", health),
        Route("/openapi.json", describe),
        *(Route(path, _file(name)) for path, name in _FILES.items()),
        *(Route(path, _post(work, max_bytes), methods=["POST"]) for path, work in posts.items()),
    ]
    paths = {route.endpoint: route.path for route in routes}
    headers = _HEADERS | {openapi.FINGERPRINT: served.fingerprint}
    return Starlette(
        routes=routes,
        middleware=[Middleware(_Gate, access=access, headers=headers, paths=paths)],
        exception_handlers={HTTPException: lambda _, error: _refusal(error)},
    )


def _first_call(work: Callable[[], Any]) -> Any:
    """Work on the typical record, which loads the kernels so that no request waits for them."""
    with collected_warnings(), suppress(*answers.REFUSALS):  # A model may refuse a made-up record.
        return work()
    return []


def _without_reasons(body: Any) -> None:
    raise HTTPException(
        404, "This service has an Explainer, which has no cutoff. Serve DenialReasons for reasons."
    )


def _file(name: str) -> Endpoint:
    content = files("shapframe").joinpath(name).read_bytes()

    async def endpoint(request: Request) -> Response:
        return Response(content, media_type=_MEDIA[name.rpartition(".")[2]])

    return endpoint


def _post(work: Callable[[Any], Any], max_bytes: int) -> Endpoint:
    """The endpoint of a function from JSON to JSON. It runs on a thread, beside the event loop."""

    async def endpoint(request: Request) -> Response:
        declared, body = request.headers.get("content-length", ""), bytearray()
        is_too_long, chunks = declared.isdecimal() and float(declared) > max_bytes, request.stream()
        try:
            while not is_too_long and (chunk := await anext(chunks, b"")):
                body += chunk
                is_too_long = len(body) > max_bytes
            if is_too_long and request.headers.get("connection", "").lower() == "close":
                # Closing on a client that is still sending would lose it the answer.
                with move_on_after(_DISCARDING_SECONDS):
                    async for _ in chunks:
                        pass
        except ClientDisconnect:
            raise HTTPException(400, "The body was cut short.") from None
        if is_too_long:
            raise HTTPException(413, f"The body is longer than the limit, {max_bytes:,} bytes.")
        return await run_in_threadpool(_respond, work, body)

    return endpoint


def _respond(work: Callable[[Any], Any], body: bytearray) -> Response:
    try:
        given = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None
    with collected_warnings() as warnings, progress_bar(None, "", False):
        try:
            response = _json(work(given))
        except FieldError as error:
            field = None if error.field is None else str(error.field)
            return _json({"error": str(error), "field": field, "record": error.record}, 422)
    if texts := list(dict.fromkeys(warnings))[:_MOST_WARNINGS]:
        response.headers[openapi.WARNINGS] = json.dumps(list(map(_shortened, texts)))
    return response


def _shortened(text: str) -> str:
    while len(json.dumps(text)) > _LONGEST_WARNING:
        text = text[: min(len(text) * 3 // 4, _LONGEST_WARNING)] + "…"
    return text


def _json(content: Any, status: int = 200) -> Response:
    return Response(compact_json(answers.plain(content)), status, media_type="application/json")


def _refusal(error: Any) -> Response:
    response = _json({"error": error.detail}, error.status_code)
    response.headers.update(error.headers or {})
    return response


class _Gate:
    """Checks each request, adds the headers to its answer, and logs it.

    The log has the path of the route, and of a failure only its type and the lines of code. The
    path as it was sent, a query and an exception's message may all hold an applicant's values.
    """

    def __init__(
        self, app: ASGIApp, access: Access, headers: dict[str, str], paths: dict[Any, str]
    ) -> None:
        self.app, self.access, self.headers, self.paths = app, access, headers, paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, headers = time.perf_counter(), _HEADERS

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers)
                path = self.paths.get(scope.get("endpoint"), "-")
                seconds = time.perf_counter() - started
                log.info("%s %d %.0f ms", path, message["status"], 1000 * seconds)
            await send(message)

        try:
            self.access.check(scope)
            headers = self.headers
            await self.app(scope, receive, sending)
        except HTTPException as error:
            await _refusal(error)(scope, receive, sending)
        except Exception as error:
            kind, lines = type(error).__name__, traceback.format_tb(error.__traceback__)
            log.error("A request failed with %s:\n%s", kind, "".join(lines).rstrip())
            failure = HTTPException(500, f"The service failed with {kind}. Its log says where.")
            await _refusal(failure)(scope, receive, sending)
