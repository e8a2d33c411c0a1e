"""The one way in which numba kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F, fastmath: set[str] | bool = False) -> F:
    """Full `fastmath` would break NaN tests, and `parallel` would reset torch's threads."""
    try:
        return cast(F, numba.njit(function, nogil=True, fastmath=fastmath, cache=True))
    except RuntimeError:  # no folder is writable for the cache
        return cast(F, numba.njit(function, nogil=True, fastmath=fastmath))


def summing_kernel(function: F) -> F:
    """One that may add up in any order, and so several numbers at a time."""
    return kernel(function, {"reassoc", "contract"})
