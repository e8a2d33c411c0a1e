"""The routes, on the daemon's own event loop."""

import asyncio
import contextlib
import secrets
import time
from pathlib import Path
from typing import NoReturn

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from edge_monitor.config.credentials import server_context
from edge_monitor.daemon.pipeline import Pipeline
from edge_monitor.payloads.limits import Malformed
from edge_monitor.payloads.requests import decode_request
from edge_monitor.protocol.messages import Command
from edge_monitor.recordings.export import as_text, table_of
from edge_monitor.store.recorder import find_windows
from edge_monitor.views.web.guard import add_headers, make_guard
from edge_monitor.views.web.metrics import make_registry
from edge_monitor.views.web.pages import Pages, View, render

RETRY_SECONDS = 5
STALLED_SECONDS = 30


async def serve_http(pipeline: Pipeline) -> NoReturn:
    """A port that is taken is no reason to leave the machines unwatched."""
    settings, routes = pipeline.config.http, Routes(pipeline)
    app = web.Application(middlewares=[make_guard(settings)], client_max_size=8192)
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/", routes.fleet)
    app.router.add_get("/alerts", routes.alerts)
    app.router.add_get("/assets/{asset}", routes.asset)
    app.router.add_get("/assets/{asset}/evidence/{alert:[0-9a-f]+}.csv", routes.evidence)
    app.router.add_post("/assets/{asset}/command", routes.command)
    app.router.add_get("/metrics", routes.metrics)
    app.router.add_get("/healthz", routes.healthz)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    runner, tls = web.AppRunner(app, access_log=None), server_context(settings)
    await runner.setup()
    assert runner.server
    while True:
        try:
            loop = asyncio.get_running_loop()
            server = await loop.create_server(runner.server, settings.host, settings.port, ssl=tls)
        except OSError as error:
            pipeline.no_dashboard.begin(error)
            await asyncio.sleep(RETRY_SECONDS)
        else:
            pipeline.no_dashboard.end()
            with contextlib.closing(server):
                await asyncio.Event().wait()


class Routes:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._pages = pipeline, Pages(pipeline)
        self._registry = make_registry(pipeline)
        self._run = secrets.token_hex(4)  # versions start again with the process

    async def fleet(self, request: web.Request) -> web.Response:
        return await self._show(request, self._pages.fleet())

    async def alerts(self, request: web.Request) -> web.Response:
        return await self._show(request, self._pages.alerts())

    async def asset(self, request: web.Request) -> web.Response:
        return await self._show(request, self._pages.asset(self._asset(request)))

    async def evidence(self, request: web.Request) -> web.StreamResponse:
        asset, alert = self._asset(request), request.match_info["alert"]
        folder = Path(self._pipeline.config.state_dir)
        if not (files := await asyncio.to_thread(find_windows, folder, asset, alert)):
            raise web.HTTPNotFound(text="No evidence of this alert is kept.")
        response = web.StreamResponse(headers={"Content-Disposition": "attachment"})
        response.content_type = "text/csv"
        await response.prepare(request)
        chunks = as_text(table_of(files))
        while chunk := await asyncio.to_thread(next, chunks, b""):
            await response.write(chunk)
        return response

    async def command(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":  # which no other site's form can send
            raise web.HTTPUnsupportedMediaType(text="Send application/json.")
        try:
            command = decode_request(await request.read(), Command)
            reply = await self._pipeline.carry_out(self._asset(request), command)
        except Malformed as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except TimeoutError:
            raise web.HTTPServiceUnavailable(
                text="The daemon did not answer. It takes commands once it has reached the broker."
            ) from None
        return web.json_response(body=reply.encode(), status=200 if reply.done else 409)

    async def metrics(self, request: web.Request) -> web.Response:
        text = await asyncio.to_thread(generate_latest, self._registry)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthz(self, request: web.Request) -> web.Response:
        pipeline = self._pipeline
        status = "stalled" if self._is_stalled() else "ok" if pipeline.online else "no_broker"
        body = {"status": status, "problems": pipeline.status().problems}
        return web.json_response(body, status=200 if status == "ok" else 503)

    def _is_stalled(self) -> bool:
        return time.monotonic() - self._pipeline.last_tick > STALLED_SECONDS

    def _asset(self, request: web.Request) -> str:
        if (asset := request.match_info["asset"]) not in self._pipeline.models:
            raise web.HTTPNotFound(text="This daemon has no such asset.")
        return asset

    async def _show(self, request: web.Request, view: View) -> web.Response:
        """The whole page or, for one that is open, the parts that have changed since it asked."""
        if self._is_stalled():  # an open page then says that it is out of date
            raise web.HTTPServiceUnavailable(text="The daemon has stalled.")
        run, _, number = request.query.get("since", "").partition("-")
        since = int(number[:18]) if run == self._run and number.isdecimal() else -1
        version = self._pipeline.picture.version
        parts = view.parts() if version > since else []
        changed = {part.name: await part.draw() for part in parts if part.version > since}
        state = {"version": f"{self._run}-{version}", "now": time.monotonic()}
        if "since" not in request.query:
            daemon = self._pipeline.config.name
            page = render("page.html", view=view, daemon=daemon, parts=changed, **state)
            return web.Response(text=page, content_type="text/html")
        order = [part.name for part in parts] if changed else None
        return web.json_response(
            body=msgspec.json.encode(
                {**state, "parts": changed, "order": order}, enc_hook=str.__str__
            )
        )
