"""The dashboard's routes. They run on the daemon's own event loop."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST
from prometheus_client.registry import Collector

from edge_monitor.config.credentials import server_context
from edge_monitor.config.settings import Config
from edge_monitor.payloads.limits import Malformed
from edge_monitor.payloads.requests import decode_request
from edge_monitor.protocol.messages import Command
from edge_monitor.recordings.export import as_text, table_of
from edge_monitor.store.recorder import find_windows
from edge_monitor.views.web.background import in_background
from edge_monitor.views.web.connections import IDLE_SECONDS, Connections, listen
from edge_monitor.views.web.daemon_view import DaemonView, NoAnswer
from edge_monitor.views.web.guard import Guard, add_headers
from edge_monitor.views.web.metrics import Scrape
from edge_monitor.views.web.pages import Pages, View, render

MAX_BODY_BYTES = 8192
MAX_VERSION_DIGITS = 18
NEVER_SEEN = -1  # This version comes before all others.


async def serve_http(
    daemon: DaemonView, config: Config, timings: Collector, on_listening: Callable[[], None]
) -> None:
    """Serve until cancelled. Any failure is raised with the port closed, so it can be retried."""
    connections = Connections(server_context(config.http))

    @web.middleware
    async def answer_whole_requests(request: web.Request, handler: Handler) -> web.StreamResponse:
        await request.read()  # A client that is slow to send the body counts as idle.
        with connections.answering(request):
            return await handler(request)

    guard = Guard(config.http, Path(config.state_dir))
    app = web.Application(
        middlewares=[answer_whole_requests, guard.check], client_max_size=MAX_BODY_BYTES
    )
    app.on_response_prepare.append(add_headers)
    Routes(daemon, config, timings).add_to(app.router)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    assert runner.server
    with contextlib.ExitStack() as stack:
        listeners = await listen(config.http.host, config.http.port, stack)
        on_listening()
        await connections.serve(runner.server, listeners)


class Routes:
    def __init__(self, daemon: DaemonView, config: Config, timings: Collector) -> None:
        self._daemon = daemon
        self._config = config
        self._timings = timings
        self._pages = Pages(daemon, config)
        self._run_id = secrets.token_hex(4)  # Versions start again with the process.

    def add_to(self, router: web.UrlDispatcher) -> None:
        router.add_get("/", self.fleet)
        router.add_get("/alerts", self.alerts)
        router.add_get("/assets/{asset}", self.asset)
        router.add_get("/assets/{asset}/evidence/{alert:[0-9a-f]+}.csv", self.evidence)
        router.add_post("/assets/{asset}/command", self.command)
        router.add_get("/metrics", self.metrics)
        router.add_get("/healthz", self.healthz)
        router.add_static("/static", Path(__file__).with_name("static"))

    async def fleet(self, request: web.Request) -> web.Response:
        return await self._show(request, self._pages.fleet())

    async def alerts(self, request: web.Request) -> web.Response:
        return await self._show(request, self._pages.alerts())

    async def asset(self, request: web.Request) -> web.Response:
        return await self._show(request, self._pages.asset(self._asset(request)))

    async def evidence(self, request: web.Request) -> web.StreamResponse:
        folder = Path(self._config.state_dir)
        alert_id = request.match_info["alert"]
        files = await in_background(find_windows, folder, self._asset(request), alert_id)
        if not files:
            raise web.HTTPNotFound(text="No evidence of this alert is kept.")
        response = web.StreamResponse(headers={"Content-Disposition": "attachment"})
        response.content_type = "text/csv"
        await response.prepare(request)
        chunks = as_text(table_of(files))
        while chunk := await in_background(lambda: next(chunks, b"")):
            async with asyncio.timeout(IDLE_SECONDS):  # The client may have stopped reading.
                await response.write(chunk)
        return response

    async def command(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":  # No other site's form can send this.
            raise web.HTTPUnsupportedMediaType(text="Send application/json.")
        try:
            command = decode_request(await request.read(), Command)
            reply = await self._daemon.carry_out(self._asset(request), command)
        except Malformed as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except NoAnswer:
            raise web.HTTPServiceUnavailable(
                text="The daemon did not answer. It takes commands once it has reached the broker."
            ) from None
        return web.json_response(body=reply.encode(), status=200 if reply.done else 409)

    async def metrics(self, request: web.Request) -> web.Response:
        text = await in_background(Scrape(self._daemon).render, self._timings)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthz(self, request: web.Request) -> web.Response:
        status = self._daemon.status()
        if self._daemon.stalled:
            summary = "stalled"
        elif status.status != "online":
            summary = "no_broker"
        else:
            summary = "ok"
        body = {"status": summary, "problems": status.problems}
        return web.json_response(body, status=200 if summary == "ok" else 503)

    def _asset(self, request: web.Request) -> str:
        asset = request.match_info["asset"]
        if asset not in self._daemon.models:
            raise web.HTTPNotFound(text="This daemon has no such asset.")
        return asset

    async def _show(self, request: web.Request, view: View) -> web.Response:
        """Send the whole page or, to one that is open, the parts that have changed."""
        if self._daemon.stalled:  # An open page then says that it is out of date.
            raise web.HTTPServiceUnavailable(text="The daemon has stalled.")
        seen = self._version_seen(request)
        version = self._daemon.fleet.version
        parts = view.parts() if version > seen else []
        changed = {part.name: await part.draw() for part in parts if part.version > seen}
        state = {"version": f"{self._run_id}-{version}", "now": time.monotonic()}
        if "since" in request.query:
            order = [part.name for part in parts] if changed else None
            update = {**state, "parts": changed, "order": order}
            return web.json_response(body=msgspec.json.encode(update, enc_hook=str.__str__))
        page = render(
            "page.html",
            view=view,
            daemon=self._config.name,
            needs_token=bool(self._config.http.token_file),
            parts=changed,
            **state,
        )
        return web.Response(text=page, content_type="text/html")

    def _version_seen(self, request: web.Request) -> int:
        run_id, _, version = request.query.get("since", "").partition("-")
        if run_id == self._run_id and version.isdecimal():
            return int(version[:MAX_VERSION_DIGITS])
        return NEVER_SEEN
