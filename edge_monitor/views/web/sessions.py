"""The browsers that are signed in. They stay so across a restart, until their time is up."""

import contextlib
import hmac
import secrets
import time
from pathlib import Path

import msgspec

SESSION_SECONDS = 30 * 86_400
MAX_SESSIONS = 1000
FILE_NAME = "sessions.json"


class Sessions:
    """Only a digest of each cookie is kept. It is keyed by the token, so a new token ends all."""

    def __init__(self, state_dir: Path, token: str) -> None:
        self._file = state_dir / FILE_NAME
        self._key = token.encode()
        # This has each digest's expiry in epoch seconds, oldest first.
        self._expiries: dict[str, float] = {}
        with contextlib.suppress(OSError, ValueError):  # Then everyone signs in again.
            self._expiries = msgspec.json.decode(self._file.read_bytes(), type=dict[str, float])

    def begin(self) -> str:
        """Return the cookie of a new session."""
        cookie = secrets.token_hex(32)
        now = time.time()
        self._expiries[self._digest(cookie)] = now + SESSION_SECONDS
        running = [(digest, expiry) for digest, expiry in self._expiries.items() if expiry > now]
        self._expiries = dict(running[-MAX_SESSIONS:])
        self._save()
        return cookie

    def admits(self, cookie: str) -> bool:
        return self._expiries.get(self._digest(cookie), 0) > time.time()

    def end(self, cookie: str) -> None:
        if self._expiries.pop(self._digest(cookie), None):
            self._save()

    def _digest(self, cookie: str) -> str:
        return hmac.digest(self._key, cookie.encode(errors="replace"), "sha256").hex()

    def _save(self) -> None:
        # The old file goes first, so that no ended session comes back after a failed write.
        with contextlib.suppress(OSError):
            self._file.unlink(missing_ok=True)
            self._file.write_bytes(msgspec.json.encode(self._expiries))
