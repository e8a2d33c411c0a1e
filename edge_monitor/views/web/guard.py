"""Admits no other site's page and no foreign Host, and beyond loopback asks for a token."""

import contextlib
import hmac
import ipaddress
import socket
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Middleware

from edge_monitor.config.credentials import read_token
from edge_monitor.config.settings import Http, is_loopback
from edge_monitor.views.web.pages import render

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def make_guard(settings: Http) -> Middleware:
    token, own = read_token(settings), socket.gethostname().lower()
    names = {name.lower() for name in (settings.host, *settings.names)}
    names |= set() if is_loopback(settings.host) else {own, f"{own}.local"}
    # The cookie opens this daemon alone, even where several share a token.
    cookie, pass_ = (
        f"edge-monitor-{settings.port}",
        hmac.digest(token.encode(), f"{own}:{settings.port}".encode(), "sha256").hex(),
    )

    def is_ours(host: str) -> bool:
        """Any other name may be a stranger's, made to resolve to this box."""
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) and not is_loopback(settings.host):
                return True
        return host in names or is_loopback(host)

    async def sign_in(request: web.Request) -> web.Response:
        posted = await request.post() if request.path == "/sign-in" else {}
        if _same(str(posted.get("token", "")).strip(), token):
            response = web.Response(status=303, headers={"Location": "/"})
            response.set_cookie(
                cookie,
                pass_,
                max_age=30 * 86_400,
                httponly=True,
                samesite="Lax",
                secure=request.secure,
            )
            return response
        page = render("sign_in.html", wrong=request.path == "/sign-in")
        return web.Response(
            status=401, text=page, content_type="text/html", headers={"WWW-Authenticate": "Bearer"}
        )

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not is_ours(name):
            raise web.HTTPForbidden(text="Not served under this name; add it to `names` in [http].")
        if _is_from_another_site(request, host):
            raise web.HTTPForbidden(text="Requests from another site are refused.")
        admitted = _same(request.cookies.get(cookie, ""), pass_) or _same(
            request.headers.get("Authorization", ""), f"Bearer {token}"
        )
        if token and (
            request.path == "/sign-in" or not (admitted or request.path.startswith("/static/"))
        ):
            return await sign_in(request)
        return await handler(request)

    return guard


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _is_from_another_site(request: web.Request, host: str) -> bool:
    headers = request.headers
    if headers.get("Origin", f"//{host}").lower().partition("//")[2] != host:
        return True
    following_a_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
    return (
        headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
        and not following_a_link
    )


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
