"""The daemon's life: start, watchdog, reload and stop.

The main job is to take in samples, diagnose them and publish the results. If one of its tasks
crashes, so does the process, and the next one recovers from the store. All else is beside the main
job: when the dashboard or a reload fails, that is named in the status and the daemon goes on.
"""

import asyncio
import contextlib
import gc
import os
import signal
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, NoReturn

import structlog

from edge_monitor.base.errors import UserError
from edge_monitor.base.stderr import drain_stderr
from edge_monitor.config.credentials import read_token
from edge_monitor.config.load import load_config
from edge_monitor.config.settings import Config
from edge_monitor.daemon import stages
from edge_monitor.daemon.models import load_models
from edge_monitor.daemon.pipeline import Pipeline
from edge_monitor.daemon.runner import Runner
from edge_monitor.daemon.systemd import notify
from edge_monitor.views.web.server import serve_http

log = structlog.get_logger()

TICK_SECONDS = 1.0
DRAIN_SECONDS = 2.5
CLOSE_SECONDS = 1.0
CANCEL_AGAIN_SECONDS = 0.3
DASHBOARD_RETRY_SECONDS = 5
OBJECTS_PER_COLLECTION = 20_000  # A read makes thousands of objects, and next to no cycles.
NEED_A_RESTART = ("name", "state_dir", "runtime_dir", "disk_cap_mb", "broker", "http")

Task = asyncio.Task[Any]


async def serve(path: Path, config: Config) -> NoReturn:
    """Run until SIGTERM or SIGINT."""
    token = read_token(config.http)
    pipeline = Pipeline(config, epoch=time.time() - time.monotonic())
    runner = Runner(config, pipeline, load_models(config))
    stop = _event_for(signal.SIGTERM, signal.SIGINT)
    reload_wanted = _event_for(signal.SIGHUP)
    diagnosing, publishing = _start(runner.diagnose(), runner.publish())
    stopped_first = _start(
        runner.take_in(),
        runner.announce(),
        _tick(runner),
        _follow_configuration(path, runner, token, reload_wanted),
        _serve_dashboard(runner),
    )
    tasks = [diagnosing, publishing, *stopped_first]
    gc.freeze()  # Otherwise each full collection would walk all of torch, and hold up a window.
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    notify("READY=1")
    log.info("ready", name=config.name, assets=len(config.assets), dashboard=config.http.url)
    try:
        await _unless_failing(tasks, stop.wait())
        notify("STOPPING=1")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await _cancel(stopped_first)
                await _unless_failing([diagnosing], runner.drain())
                if runner.connected:
                    await asyncio.wait([publishing])
    finally:
        await _cancel(tasks)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(runner.close(), CLOSE_SECONDS)
    drain_stderr()
    # All is committed. An orderly exit would wait for a model being loaded, or a stuck worker.
    os._exit(0)


async def _tick(runner: Runner) -> NoReturn:
    while True:
        await asyncio.sleep(TICK_SECONDS)
        await runner.tick(TICK_SECONDS)
        if "WATCHDOG_USEC" in os.environ:
            notify("WATCHDOG=1")


async def _serve_dashboard(runner: Runner) -> NoReturn:
    while True:
        with runner.no_dashboard.on_error():
            await serve_http(runner, runner.config, stages.STAGES, runner.no_dashboard.end)
        await asyncio.sleep(DASHBOARD_RETRY_SECONDS)


async def _follow_configuration(
    path: Path, runner: Runner, token: str, reload_wanted: asyncio.Event
) -> NoReturn:
    """The start and each reload may leave alerts behind, of assets that are gone."""
    while True:
        settling = _start(runner.settle_removed_assets())
        try:
            await reload_wanted.wait()
        finally:
            await _cancel(settling)
        reload_wanted.clear()
        notify("RELOADING=1")
        try:
            await _reload(path, runner, token)
        except Exception as error:  # A bundle's code can raise anything.
            runner.not_reloaded.end(quietly=True)  # Each refusal is logged, even a repeated one.
            runner.not_reloaded.begin(error)
        else:
            runner.not_reloaded.end(quietly=True)
            log.info("reloaded", assets=len(runner.config.assets))
        notify("READY=1")


async def _reload(path: Path, runner: Runner, token: str) -> None:
    config = await asyncio.to_thread(load_config, path)
    running = runner.config
    changed = [key for key in NEED_A_RESTART if getattr(config, key) != getattr(running, key)]
    if changed:
        raise UserError(f"a change of {' or '.join(changed)} needs a restart")
    if read_token(config.http) != token:
        raise UserError("a change of the token needs a restart")
    models = await asyncio.to_thread(load_models, config, runner.models.values())
    await runner.change(config, models)


def _event_for(*signals: signal.Signals) -> asyncio.Event:
    event = asyncio.Event()
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    return event


def _start(*jobs: Coroutine[Any, Any, Any]) -> list[Task]:
    return [asyncio.create_task(job) for job in jobs]


async def _unless_failing(tasks: list[Task], job: Coroutine[Any, Any, Any]) -> None:
    """Wait for `job`, or raise the error of the first task to fail."""
    done, _ = await asyncio.wait([*tasks, *_start(job)], return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        task.result()


async def _cancel(tasks: list[Task]) -> None:
    # A cancellation is lost when a connection fails at that moment, so it is repeated.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=CANCEL_AGAIN_SECONDS)
