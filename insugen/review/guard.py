"""Lets in only the page at the address that `review` printed.

Other sites in the same browser can send requests to 127.0.0.1 too. They lack the token, and their requests
carry their own `Origin`, or their own name as `Host` where they have pointed that name at this machine.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """The token is the path's first part. A cookie would also go to every other server on this machine."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = f"{HOST}:{port}", f"localhost:{port}"

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host not in self._hosts:
            return f"This page answers only as {self._hosts[0]}."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Requests from other sites are refused."
        if not secrets.compare_digest(scope["path"][1:].partition("/")[0].encode(), self._token):
            return "Open the whole address that `insugen review` printed. It changes with every start."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope)
        app = self._app if refusal is None else PlainTextResponse(refusal, 403)
        await app(scope, receive, send_with_headers)
