"""A trouble that the daemon works around: logged when it begins and ends, and shown in between."""

import structlog

log = structlog.get_logger()


class DaemonProblem:
    def __init__(self, what: str) -> None:
        self._what = what
        self.text = ""

    def begin(self, cause: object) -> None:
        if not self.text:
            self.text = f"{self._what}: {getattr(cause, 'strerror', None) or cause}"
            log.error(self.text)

    def end(self, quietly: bool = False) -> None:
        if self.text and not quietly:
            log.info("mended", was=self.text)
        self.text = ""
