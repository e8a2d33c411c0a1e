"""Passwords, tokens and certificates, read from their files."""

import contextlib
import ssl
from collections.abc import Iterator
from pathlib import Path

from edge_monitor.base.errors import UserError
from edge_monitor.config.settings import Broker, Config, Http

MIN_TOKEN_LENGTH = 16


def read_password(broker: Broker) -> str | None:
    return _read_secret(broker.password_file) if broker.password_file else None


def read_token(http: Http) -> str:
    if not http.token_file:
        return ""
    token = _read_secret(http.token_file).strip()
    if len(token) < MIN_TOKEN_LENGTH:
        raise UserError(
            f"the token in {http.token_file} is shorter than {MIN_TOKEN_LENGTH} characters; "
            "`openssl rand -hex 16` makes a good one"
        )
    return token


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    """Verifies the broker's certificate and its name, with no way to turn that off."""
    if not broker.uses_tls:
        return None
    with _loading(broker.ca_file):
        context = ssl.create_default_context(cafile=broker.ca_file or None)
    return _with_certificate(context, broker) if broker.cert_file else context


def server_context(http: Http) -> ssl.SSLContext | None:
    if not http.cert_file:
        return None
    return _with_certificate(ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), http)


def check_access(config: Config) -> None:
    """Raises unless every file of secrets can be used."""
    read_password(config.broker)
    tls_context(config.broker)
    read_token(config.http)
    server_context(config.http)


def _read_secret(path: str) -> str:
    with _loading(path):
        return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")


def _with_certificate(context: ssl.SSLContext, files: Broker | Http) -> ssl.SSLContext:
    names = f"{files.cert_file} and {files.key_file}" if files.key_file else files.cert_file
    with _loading(names):
        # With no password given, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(files.cert_file, files.key_file or None, password="")
    return context


@contextlib.contextmanager
def _loading(files: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise UserError(
            f"cannot use {files} ({error.reason or 'unreadable'}); "
            "give PEM files, with a key that is not encrypted and belongs to the certificate"
        ) from None
    except OSError as error:
        raise UserError(f"cannot read {files}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{files} is not UTF-8 text; save it as UTF-8") from None
