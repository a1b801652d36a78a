"""The page's requests. Photos are named by number, so no request can name a file."""

import mimetypes
from pathlib import Path
from typing import Annotated, Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from insugen.errors import InsugenError, UsageError
from insugen.review import pictures
from insugen.review.opening import Review
from insugen.review.session import Change, Conflict
from insugen.review.views import Query, Views

Side = Annotated[int, msgspec.Meta(ge=16, le=2048)]


class Card(msgspec.Struct):
    width: Side
    height: Side
    id: int | None = None  # None for the whole photo
    level: bool = True


def _json(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def _parameters[T](request: Request, type: type[T]) -> T:
    return msgspec.convert(dict(request.query_params), type, strict=False)


def _failure(request: Request, error: Exception) -> Response:
    bad_request = isinstance(error, UsageError | msgspec.MsgspecError)
    return _json({"error": str(error)}, 409 if isinstance(error, Conflict) else 400 if bad_request else 500)


def application(review: Review, token: str) -> Starlette:
    session = review.session
    views = Views(session)

    def picture(request: Request) -> Response:
        return Response(
            pictures.whole(session.entry(request.path_params["photo"]).photo), media_type="image/jpeg"
        )

    def card(request: Request) -> Response:
        entry, card = session.entry(request.path_params["photo"]), _parameters(request, Card)
        size = card.width, card.height
        if card.id is None:
            data, matrix = pictures.thumbnail(entry.photo, size)
        else:
            instance, hint = entry.item(card.id).instance, entry.hints.get(card.id)
            level = card.level and instance.label in session.strings
            data, matrix = pictures.crop(entry.photo, instance, size, level, hint.fix if hint else None)
        return Response(data, headers={"X-Matrix": str(matrix.tolist())}, media_type="image/jpeg")

    async def decide(request: Request) -> Response:
        changes = msgspec.json.decode(await request.body(), type=list[Change])
        return _json(list(map(views.photo, await run_in_threadpool(session.decide, changes))))

    async def add_class(request: Request) -> Response:
        if review.copy and review.copy.task.running:
            raise UsageError("A class can be added once the photos have been copied.")
        await run_in_threadpool(session.folder.add_class, msgspec.json.decode(await request.body(), type=str))
        return _json(session.classes)

    mimetypes.add_type("text/javascript", ".js")  # some Windows machines call it plain text
    routes = [
        Route("/api/status", lambda request: _json(review.status())),
        Route("/api/counts", lambda request: _json(views.counts())),
        Route("/api/page", lambda request: _json(views.page(_parameters(request, Query)))),
        Route("/api/queue", lambda request: _json(views.queue(_parameters(request, Query)))),
        Route("/api/photos/{photo:int}", lambda r: _json(views.photo(session.entry(r.path_params["photo"])))),
        Route("/api/photos/{photo:int}/picture", picture),
        Route("/api/photos/{photo:int}/card", card),
        Route("/api/changes", decide, methods=["POST"]),
        Route("/api/classes", add_class, methods=["POST"]),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        exception_handlers={InsugenError: _failure, msgspec.MsgspecError: _failure},
    )
