"""Admits no other site's page and no foreign Host, and beyond loopback asks for a token."""

import hmac
import ipaddress
import socket
from pathlib import Path
from urllib.parse import parse_qs

from aiohttp import web
from aiohttp.typedefs import Handler

from edge_monitor.config.credentials import read_token
from edge_monitor.config.settings import Http, is_loopback
from edge_monitor.views.web.pages import render
from edge_monitor.views.web.sessions import SESSION_SECONDS, Sessions

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, settings: Http, state_dir: Path) -> None:
        self._token = read_token(settings)
        self._sessions = Sessions(state_dir, self._token)
        # Browsers do not keep the cookies of a host's ports apart, so the name has the port.
        self._cookie_name = f"edge-monitor-{settings.port}"
        self._beyond_loopback = not is_loopback(settings.host)
        self._names = {name.lower() for name in (settings.host, *settings.names)}
        if self._beyond_loopback:
            own_name = socket.gethostname().lower()
            self._names |= {own_name, f"{own_name}.local"}

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if not self._is_served(_without_port(host)):
            raise web.HTTPForbidden(text="Not served under this name; add it to `names` in [http].")
        if _is_from_another_site(request, host):
            raise web.HTTPForbidden(text="Requests from another site are refused.")
        if not self._token:
            return await handler(request)
        if request.path == "/sign-in":
            return await self._sign_in(request)
        if request.path == "/sign-out" and request.method == "POST":
            return self._sign_out(request)
        if request.path.startswith("/static/") or self._is_admitted(request):
            return await handler(request)
        return _sign_in_page(wrong=False)

    def _is_served(self, name: str) -> bool:
        """Any other name may be a stranger's, made to resolve to this box."""
        if name in self._names or is_loopback(name):
            return True
        return self._beyond_loopback and _is_address(name)

    def _is_admitted(self, request: web.Request) -> bool:
        if _same(request.headers.get("Authorization", ""), f"Bearer {self._token}"):
            return True
        return self._sessions.admits(request.cookies.get(self._cookie_name, ""))

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = parse_qs((await request.read()).decode(errors="replace"))
        if not _same(form.get("token", [""])[0].strip(), self._token):
            return _sign_in_page(wrong=True)
        response = _to_the_front_page()
        response.set_cookie(
            self._cookie_name,
            self._sessions.begin(),
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="Lax",
            secure=request.secure,
        )
        return response

    def _sign_out(self, request: web.Request) -> web.Response:
        self._sessions.end(request.cookies.get(self._cookie_name, ""))
        response = _to_the_front_page()
        response.del_cookie(self._cookie_name)
        return response


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _sign_in_page(wrong: bool) -> web.Response:
    return web.Response(
        status=401,
        text=render("sign_in.html", wrong=wrong),
        content_type="text/html",
        headers={"WWW-Authenticate": "Bearer"},
    )


def _to_the_front_page() -> web.Response:
    return web.Response(status=303, headers={"Location": "/"})


def _without_port(host: str) -> str:
    if host.startswith("["):  # It is an IPv6 address.
        return host[1:].partition("]")[0]
    return host.partition(":")[0]


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _is_from_another_site(request: web.Request, host: str) -> bool:
    headers = request.headers
    if "Origin" in headers and headers["Origin"].lower().partition("//")[2] != host:
        return True
    if headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none"):
        return False
    follows_a_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
    return not follows_a_link


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
