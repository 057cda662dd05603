"""The review page's server. It serves only files in the home, and accepts writes only from its own origin."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.paths import PathLike
from quaysight.ml.common.io.yaml_loader import format_validation_error
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.reviews import ConflictError
from quaysight.pipelines.web import drafts, ships
from quaysight.pipelines.web.store import ApiRequest, ReviewStore, UndoRequest

MAX_BODY_BYTES = 1_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[[ReviewStore, Any], object]

_READS: dict[str, tuple[Handler, type[BaseModel]]] = {
    "ships/recordings": (ships.list_recordings, ApiRequest),
    "ships/frame": (ships.get_frame, ships.ItemRequest),
    "ships/image": (ships.get_image, ships.ItemRequest),
    "drafts/queue": (drafts.get_queue, drafts.QueueRequest),
    "drafts/photo": (drafts.get_photo, drafts.ItemRequest),
    "drafts/image": (drafts.get_image, drafts.ItemRequest),
}
_WRITES: dict[str, tuple[Handler, type[BaseModel]]] = {
    "ships/project": (ships.project_labels, ships.EditRequest),
    "ships/save": (ships.save_review, ships.SaveRequest),
    "drafts/measure": (drafts.measure_draft, drafts.EditRequest),
    "drafts/save": (drafts.save_review, drafts.SaveRequest),
    "undo": (ReviewStore.undo_save, UndoRequest),
}


def create_app(home: PathLike | None = None) -> Starlette:
    """Return the ASGI app of the review page for `home`."""
    store = ReviewStore(Home.from_path(home))

    files = {f"/{file.name}": file for file in Path(__file__).parent.iterdir() if file.suffix in (".js", ".css")}
    files["/"] = Path(__file__).with_name("index.html")
    routes = [Route(path, FileResponse(file, headers=_HEADERS), methods=["GET"]) for path, file in files.items()]
    routes += [
        Route(f"/api/{path}", partial(_handle_request, partial(handler, store), request_type), methods=[method])
        for method, handlers in (("GET", _READS), ("POST", _WRITES))
        for path, (handler, request_type) in handlers.items()
    ]
    # Checking the Host header prevents DNS rebinding.
    return Starlette(routes=routes, middleware=[Middleware(TrustedHostMiddleware, ["127.0.0.1", "localhost"])])


async def _handle_request(
    handler: Callable[[Any], object], request_type: type[BaseModel], request: Request
) -> Response:
    def build_error_response(status: int, reason: str) -> Response:
        return JSONResponse({"error": reason}, status, _HEADERS)

    origin = f"http://{request.headers['host']}"
    is_other_site = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if is_other_site or request.headers.get("origin", origin) != origin:
        return build_error_response(403, "cross-origin requests are not allowed")
    try:
        if request.method != "POST":
            parameters = request_type.model_validate(dict(request.query_params))
        elif request.headers.get("content-type") != "application/json":
            return build_error_response(415, "Content-Type must be application/json")
        elif int(request.headers.get("content-length", MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
            return build_error_response(413, f"Content-Length must be set, and at most {MAX_BODY_BYTES}")
        else:
            parameters = request_type.model_validate_json(await request.body())
        result = await run_in_threadpool(handler, parameters)
    except ValidationError as error:
        return build_error_response(422, format_validation_error(error))
    except (QuaysightError, OSError) as error:
        return build_error_response(409 if isinstance(error, ConflictError) else 400, str(error))
    if isinstance(result, bytes):
        return Response(result, headers=_HEADERS | {"Cache-Control": "private, max-age=3600"}, media_type="image/jpeg")
    return JSONResponse(result, headers=_HEADERS | {"Cache-Control": "no-store"})
