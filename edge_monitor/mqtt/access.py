"""TLS and the login. Files are read for each connection, so they can be renewed in place."""

import ssl
from pathlib import Path

from edge_monitor.config import Broker
from edge_monitor.errors import UserError


def read_password(broker: Broker) -> str | None:
    if not broker.password_file:
        return None
    try:
        return Path(broker.password_file).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UserError(f"cannot read {broker.password_file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{broker.password_file} is not UTF-8 text; save it as UTF-8") from None


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    """Verifies the broker's certificate and its name, with no way to turn that off."""
    if not broker.uses_tls:
        return None
    reading = broker.ca_file
    try:
        context = ssl.create_default_context(cafile=broker.ca_file or None)
        if broker.cert_file:
            reading = " and ".join(filter(None, (broker.cert_file, broker.key_file)))
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(broker.cert_file, broker.key_file or None, password="")
    except ssl.SSLError as error:
        raise UserError(
            f"cannot use {reading} ({error.reason or 'unreadable'}); "
            "give PEM files, with a key that is not encrypted and belongs to the certificate"
        ) from None
    except OSError as error:
        raise UserError(f"cannot read {reading}: {error.strerror}") from None
    return context


def check_access(broker: Broker) -> None:
    read_password(broker)
    tls_context(broker)
