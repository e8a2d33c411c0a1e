"""Threads for the dashboard's slow work.

The event loop's own threads look up the broker's address and load models. A crowd of requests
must not make those wait.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_threads = ThreadPoolExecutor(2, "dashboard")


async def in_background(job: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, job, *arguments)
