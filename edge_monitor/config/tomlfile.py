"""Reads a TOML file into typed tables, with errors that name the key."""

import re
import unicodedata
from typing import IO, Annotated, Any, Literal, Protocol, TypeVar

import msgspec
import tomli
from msgspec import inspect

from edge_monitor.base.errors import UserError, suggest

T = TypeVar("T")

MAX_NAME_LENGTH = 128
MAX_MEGABYTES = 16  # This is room for tens of thousands of assets.

Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
PositiveSeconds = Annotated[float, msgspec.Meta(ge=0.01, le=86_400)]


class Table(msgspec.Struct, frozen=True):
    """A TOML table. A ValueError from `__post_init__` is reported with the table's name."""


def check_name(kind: str, name: str) -> None:
    """Names become levels of MQTT topics, so they hold no separator or wildcard."""
    if len(name) > MAX_NAME_LENGTH or not re.fullmatch(r"[^\W_][\w.-]*", name):
        raise ValueError(
            f"{name!r} cannot name {kind}: use up to {MAX_NAME_LENGTH} letters, digits, '_', '.' "
            "and '-', starting with a letter or digit"
        )


class Readable(Protocol):
    """A path, or a file in an archive."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


def read_toml(path: Readable, shape: type[T]) -> T:
    try:
        data = tomli.loads(_read_text(path))
        _check(data, inspect.type_info(shape), "")
        return msgspec.convert(data, shape)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except tomli.TOMLDecodeError as error:
        raise UserError(f"{path}: {error}{_about_character(error)}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from None


def _read_text(path: Readable) -> str:
    limit = MAX_MEGABYTES * 1_000_000
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise UserError(f"{path} is over {MAX_MEGABYTES} MB, and so is not the TOML file meant")
    return data.decode("utf-8-sig")


def _about_character(error: tomli.TOMLDecodeError) -> str:
    """Text pasted from a document has spaces and quotation marks that only look like plain ones."""
    character = error.doc[error.pos : error.pos + 1]
    if character.isascii():
        return ""
    name = unicodedata.name(character, "unknown character").lower()
    return f"; replace the {name} there with a plain character"


def _check(data: Any, shape: inspect.Type, where: str) -> None:
    """Converts from the leaves up, since msgspec would not say which table of many is at fault.

    `where` is the keys that lead to `data`, each followed by a point.
    """
    if isinstance(shape, inspect.StructType) and isinstance(data, dict):
        _check_table(data, shape, where)
    elif isinstance(shape, inspect.DictType) and isinstance(data, dict):
        for key, value in data.items():
            _check(value, shape.value_type, f"{where}{key}.")
    elif isinstance(shape, inspect.ListType) and isinstance(data, list):
        for value in data:
            _check(value, shape.item_type, where)
    elif isinstance(shape, inspect.UnionType):
        for member in shape.types:
            if isinstance(member, inspect.StructType | inspect.LiteralType):
                _check(data, member, where)
    elif isinstance(shape, inspect.LiteralType) and data not in shape.values:
        choices = suggest(str(data), map(str, shape.values))
        raise ValueError(f"`{where[:-1]}` cannot be {data!r}; {choices}")


def _check_table(data: dict[str, Any], shape: inspect.StructType, where: str) -> None:
    fields = {field.encode_name: field.type for field in shape.fields}
    for key, value in data.items():
        if key not in fields:
            raise ValueError(f"unknown key '{where}{key}'; {suggest(key, fields)}")
        _check(value, fields[key], f"{where}{key}.")
    try:
        msgspec.convert(data, shape.cls)
    except msgspec.ValidationError as error:
        # msgspec ends its message with the key within this table. The user needs the whole key.
        cause, _, key = str(error).partition(" - at `$.")
        whole_key = (where + key).rstrip(".`")
        raise ValueError(f"{cause} - at `{whole_key}`" if whole_key else cause) from None
