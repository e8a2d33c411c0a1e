"""Logs go to standard error: for people on a terminal, as JSON lines under journald."""

import logging
import os
import sys
import time

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}
LIBRARY_LINES = 5  # No more than this are logged in each period.
LIBRARY_PERIOD_SECONDS = 60
LONGEST_LIBRARY_LINE = 300


def configure_logs() -> None:
    processors: list[Processor] = [structlog.processors.add_log_level]
    if _stderr_is_journal():
        processors += [structlog.processors.format_exc_info, _journal_line]
    else:
        processors += [
            structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S", utc=False),
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(),
                sort_keys=False,
                exception_formatter=structlog.dev.plain_traceback,
            ),
        ]
    structlog.configure(processors, logger_factory=structlog.WriteLoggerFactory(sys.stderr))
    logging.lastResort = LibraryLog()


class LibraryLog(logging.Handler):
    """Passes on what aiohttp and asyncio report, briefly and sparingly.

    They log a traceback for each bad request, so any client could fill the disk.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._lines_left = 0
        self._next_period = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        now = time.monotonic()
        if now >= self._next_period:
            self._lines_left = LIBRARY_LINES
            self._next_period = now + LIBRARY_PERIOD_SECONDS
        if not self._lines_left:
            return
        self._lines_left -= 1
        facts = {"library": record.name}
        if record.exc_info:
            _, error, _ = record.exc_info
            facts["cause"] = repr(error)[:LONGEST_LIBRARY_LINE]
        structlog.get_logger().warning(record.getMessage()[:LONGEST_LIBRARY_LINE], **facts)


def _stderr_is_journal() -> bool:
    # The variable alone is not proof: a terminal started by a unit inherits it.
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _journal_line(logger: WrappedLogger, method: str, event: EventDict) -> str:
    """journald takes the priority from the prefix, and adds the time itself."""
    line = structlog.processors.JSONRenderer()(logger, method, event)
    return f"<{PRIORITIES[event['level']]}>{line!s}"
