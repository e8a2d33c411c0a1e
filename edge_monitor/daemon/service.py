"""The daemon's life: start, watchdog, reload and stop."""

import asyncio
import contextlib
import gc
import os
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, NoReturn

import structlog

from edge_monitor.base.errors import UserError
from edge_monitor.config.credentials import read_token
from edge_monitor.config.load import load_config
from edge_monitor.config.settings import Config
from edge_monitor.daemon.models import load_models
from edge_monitor.daemon.pipeline import Pipeline
from edge_monitor.daemon.systemd import notify
from edge_monitor.store.state import Store
from edge_monitor.views.web.server import serve_http

log = structlog.get_logger()

TICK_SECONDS = 1.0
DRAIN_SECONDS, CLOSE_SECONDS = 2.5, 1.0
NEED_A_RESTART = ("name", "state_dir", "runtime_dir", "disk_cap_mb", "broker", "http")

Task = asyncio.Task[Any]


async def serve(path: Path, config: Config) -> None:
    """Until SIGTERM or SIGINT. If any part crashes, so does the whole."""
    store = Store(config)
    pipeline = Pipeline(config, store, load_models(config))
    stop, reload = asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, reload)):
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    inflow = _start(
        pipeline.take_in(), pipeline.announce(), _tick(pipeline), _reload(path, pipeline, reload)
    )
    inflow += _start(serve_http(pipeline))
    outflow = diagnosing, publishing = _start(pipeline.diagnose(), pipeline.publish())
    gc.freeze()  # or each full collection would walk all of torch, and hold up a window for that
    gc.set_threshold(20_000)  # a read makes thousands of objects, and next to no cycles
    notify("READY=1")
    log.info("ready", name=config.name, assets=len(config.assets), dashboard=config.http.url)
    try:
        await _unless_failing([*inflow, *outflow], stop.wait())
        notify("STOPPING=1")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await _cancel(inflow)
                await _unless_failing([diagnosing], pipeline.drain())
                if pipeline.connected:
                    await asyncio.wait([publishing])
    finally:
        await _cancel([*inflow, *outflow])
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(pipeline.close(), CLOSE_SECONDS)
    # All is committed. An orderly exit would wait for a model being loaded, or a stuck worker.
    os._exit(0)


async def _tick(pipeline: Pipeline) -> NoReturn:
    while True:
        await asyncio.sleep(TICK_SECONDS)
        await pipeline.tick(TICK_SECONDS)
        if "WATCHDOG_USEC" in os.environ:
            notify("WATCHDOG=1")


async def _reload(path: Path, pipeline: Pipeline, wanted: asyncio.Event) -> NoReturn:
    token = read_token(pipeline.config.http)
    while True:
        await wanted.wait()
        wanted.clear()
        notify("RELOADING=1")
        try:
            config, running = load_config(path), pipeline.config
            if fixed := [k for k in NEED_A_RESTART if getattr(config, k) != getattr(running, k)]:
                raise UserError(f"a change of {' or '.join(fixed)} needs a restart")
            if read_token(config.http) != token:
                raise UserError("a change of the token needs a restart")
            models = await asyncio.to_thread(load_models, config, pipeline.models.values())
        except Exception as error:  # whatever a bundle's code raises, too
            pipeline.not_reloaded.end(quietly=True)
            pipeline.not_reloaded.begin(error)
        else:
            await pipeline.change(config, models)
            pipeline.not_reloaded.end(quietly=True)
            log.info("reloaded", assets=len(config.assets))
        notify("READY=1")


def _start(*jobs: Coroutine[Any, Any, Any]) -> list[Task]:
    return [asyncio.create_task(job) for job in jobs]


async def _unless_failing(tasks: list[Task], job: Coroutine[Any, Any, Any]) -> None:
    """Wait for `job`, or raise the error of the first task to fail."""
    done, _ = await asyncio.wait([*tasks, *_start(job)], return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        task.result()


async def _cancel(tasks: list[Task]) -> None:
    # More than once if need be: a cancellation is lost when a connection fails at that moment.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.3)
