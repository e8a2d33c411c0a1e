"""Failures that reach the user as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class Failure(Exception):
    """Something outside the program went wrong, such as a broker that does not answer."""

    exit_status = 1


class UserError(Failure):
    """The user's input is wrong. The message names the cause and the fix."""

    exit_status = 2


def suggest(word: str, known: Iterable[str]) -> str:
    """Ends a message about an unknown name with the nearest known one, or else with them all."""
    names = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {names[nearest[0]]!r}?"
    return f"choose from {', '.join(names.values())}"
