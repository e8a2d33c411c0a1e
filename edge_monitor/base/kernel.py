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
    except RuntimeError:  # No folder for the cache can be written to.
        return cast(F, numba.njit(function, nogil=True, **options))


def summing_kernel(function: F) -> F:
    """For a kernel that may add up in any order, which lets it add several numbers at a time."""
    return kernel(function, fastmath={"reassoc", "contract"})


def checked_kernel(function: F) -> F:
    """For a kernel whose indices come from a sender's times, where a slip must not harm memory."""
    return kernel(function, boundscheck=True)
