"""The one way in which numba kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Neither `fastmath`, which breaks NaN tests, nor `parallel`, which resets torch's threads."""
    try:
        return cast(F, numba.njit(function, nogil=True, cache=True))
    except RuntimeError:  # no folder is writable for the cache
        return cast(F, numba.njit(function, nogil=True))
