"""A trouble that the daemon works around: logged when it begins and ends, and shown in between."""

import contextlib
from collections.abc import Iterator

import structlog

log = structlog.get_logger()

MAX_CAUSES_LOGGED = 5  # This holds for as long as one problem lasts.


class DaemonProblem:
    def __init__(self, what: str) -> None:
        self.text = ""  # It has the latest cause, and is empty while there is no problem.
        self._what = what
        self._logged: set[str] = set()

    def begin(self, cause: object) -> None:
        """Call it at each failure. A cause is logged only the first time."""
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        words = getattr(cause, "strerror", None) or str(cause) or repr(cause)
        self.text = f"{self._what}: {words}"
        if self.text not in self._logged and len(self._logged) < MAX_CAUSES_LOGGED:
            self._logged.add(self.text)
            log.error(self.text)

    @contextlib.contextmanager
    def on_error(self) -> Iterator[None]:
        """Any exception in the block begins this problem, and goes no further."""
        try:
            yield
        except Exception as error:
            self.begin(error)

    def end(self, quietly: bool = False) -> None:
        if self.text:
            if not quietly:
                log.info("mended", was=self.text)
            self.text = ""
            self._logged.clear()
