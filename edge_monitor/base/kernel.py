"""The ways in which numba kernels are compiled.

Full `fastmath` would break NaN tests, and `parallel` would reset torch's threads.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F, **options: Any) -> F:
    try:
        return cast(F, numba.njit(function, nogil=True, cache=True, **options))
    except RuntimeError:  # no folder is writable for the cache
        return cast(F, numba.njit(function, nogil=True, **options))


def summing_kernel(function: F) -> F:
    """One that may add up in any order, and so several numbers at a time."""
    return kernel(function, fastmath={"reassoc", "contract"})


def checked_kernel(function: F) -> F:
    """One that works out places from a sender's times. A slip must not overwrite memory."""
    return kernel(function, boundscheck=True)
