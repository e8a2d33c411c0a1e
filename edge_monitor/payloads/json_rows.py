"""Finds the rows of a JSON message, and reads their fields a column at a time.

That is far quicker than a row at a time, since `map` and `chain` then do the looping.
"""

from itertools import chain, repeat
from typing import Any

Column = list[Any]
Path = list[str]


class JsonRows:
    """Each step of the path to the rows leads from one level of objects to the next."""

    def __init__(self, message: object, path: Path) -> None:
        self.rows: Column = message if type(message) is list else [message]
        self.reached = False  # The message has the place for rows, even if that is empty.
        self._levels = [self.rows]  # The message comes first, and the rows last.
        self._child_counts: list[list[int]] = []  # Each object of each level has a count.
        self._keys: Column | None = None  # These are what the last `*` stood for,
        self._keys_level = 0  # and this is the level of their values.
        for step in path:
            if step == "*":
                self._enter_every_key()
            else:
                self._enter(step.removesuffix("?"), is_optional=step.endswith("?"))

    @property
    def keys(self) -> Column | None:
        """The key that `*` stood for on the way to each row."""
        return self._keys and self._for_each_row(self._keys, self._keys_level)

    def column(self, paths: list[Path], inherited: bool = True) -> Column:
        """Each row's field or, failing that, the nearest enclosing object's."""
        found: Column = []
        depth = len(self._levels)
        for level in reversed(self._levels) if inherited else [self.rows]:
            depth -= 1
            # Most paths are for other gateways, and one look at all the keys rules them out.
            keys = _keys_in(level) if len(paths) > 1 or found else None
            for path in paths:
                if keys is None or path[0] in keys:
                    more = self._for_each_row(_pick(level, path), depth)
                    found = _fill(found, more) if found else more
                    if None not in found:
                        return found
        return found or [None] * len(self.rows)

    def _enter_every_key(self) -> None:
        objects = [row if type(row) is dict else {} for row in self.rows]
        self._descend([*map(dict.values, objects)])
        self._keys = [*chain.from_iterable(objects)]
        self._keys_level = len(self._child_counts)

    def _enter(self, key: str, is_optional: bool) -> None:
        inner = _pick(self.rows, [key])
        if is_optional:
            inner = _fill(inner, self.rows)
        self.reached = inner.count(None) < len(inner)
        children: list[Any] = []
        for item in inner:
            if type(item) is list:
                children.append(item)
            else:
                children.append(() if item is None else (item,))
        self._descend(children)

    def _descend(self, children: list[Any]) -> None:
        self._child_counts.append([*map(len, children)])
        self.rows = [*chain.from_iterable(children)]
        self._levels.append(self.rows)

    def _for_each_row(self, column: Column, depth: int) -> Column:
        """Repeat each item of a column of that level for all the rows below its object."""
        for counts in self._child_counts[depth:]:
            if len(counts) == 1:
                column = column * counts[0]
            else:
                column = [*chain.from_iterable(map(repeat, column, counts))]
        return column


def _fill(column: Column, others: Column) -> Column:
    return [other if item is None else item for item, other in zip(column, others, strict=True)]


def _keys_in(level: Column) -> set[str]:
    return set().union(*[item for item in level if type(item) is dict])


def _pick(column: Column, path: Path) -> Column:
    for key in path:
        try:
            column = [*map(dict.get, column, repeat(key))]
        except TypeError:  # Not all of them are objects.
            column = [item.get(key) if type(item) is dict else None for item in column]
    return column
