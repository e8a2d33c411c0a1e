"""Reads a TOML file into typed tables, with errors that name the key."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Protocol, TypeVar

import msgspec
import tomli
from msgspec import inspect

from edge_monitor.base.errors import UserError, suggest

T = TypeVar("T")

Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
PositiveSeconds = Annotated[float, msgspec.Meta(ge=0.01, le=86_400)]


class Table(msgspec.Struct, frozen=True):
    """A TOML table. A ValueError from `__post_init__` is reported with the table's name."""


def check_name(kind: str, name: str) -> None:
    """Names become levels of MQTT topics, so they hold no separator or wildcard."""
    if not re.fullmatch(r"[^\W_][\w.-]{0,127}", name):
        raise ValueError(
            f"{name!r} cannot name {kind}: use up to 128 letters, digits, '_', '.' and '-', "
            "starting with a letter or digit"
        )


class Readable(Protocol):
    @property
    def read_bytes(self) -> Callable[[], bytes]: ...


def read_toml(path: Readable, shape: type[T]) -> T:
    try:
        data = tomli.loads(path.read_bytes().decode("utf-8-sig"))
        _check(data, inspect.type_info(shape), "")
        return msgspec.convert(data, shape)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from None


def _check(data: Any, shape: inspect.Type, where: str) -> None:
    """Convert from the leaves up, since msgspec would not say which table of many is at fault."""
    if isinstance(shape, inspect.StructType) and isinstance(data, dict):
        fields = {field.encode_name: field.type for field in shape.fields}
        for key, value in data.items():
            if key not in fields:
                raise ValueError(f"unknown key '{where}{key}'; {suggest(key, fields)}")
            _check(value, fields[key], f"{where}{key}.")
        try:
            msgspec.convert(data, shape.cls)
        except msgspec.ValidationError as error:
            cause, _, key = str(error).partition(" - at `$.")
            place = (where + key).rstrip(".`")
            raise ValueError(f"{cause} - at `{place}`" if place else cause) from None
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
