"""Logs go to standard error: for people on a terminal, as JSON lines under journald."""

import os
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}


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


def _stderr_is_journal() -> bool:
    # The variable alone is not proof: a terminal started by a unit inherits it.
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _journal_line(logger: WrappedLogger, method: str, event: EventDict) -> str:
    """journald takes the priority from the prefix, and adds the time itself."""
    line = structlog.processors.JSONRenderer()(logger, method, event)
    return f"<{PRIORITIES[event['level']]}>{line!s}"
