"""Picks the cycles of a recording that a command is to work on."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_monitor.base.arrays import Arrays, Flags
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.names import as_name
from edge_monitor.recordings.recording import Recording


def select(
    recording: Recording,
    machine: Machine,
    cycles: tuple[str, str],
    per: str | None,
    where: list[tuple[str, list[str]]],
) -> Recording:
    """`cycles` are numbers or percentages, counted within each value of the column `per`."""
    columns = _label_columns(recording, machine)
    keep = np.ones(len(recording), bool)
    for name, values in where:
        keep &= _matching(name, _column(columns, name), values)
    groups = _column(columns, per) if per else np.zeros(len(recording))
    chosen = []
    for group in np.unique(groups[keep]):
        members = np.flatnonzero(keep & (groups == group))
        first, stop = (_index(edge, len(members)) for edge in cycles)
        if max((first or 0) + 1, stop or 0) > len(members):
            whose = f"{per} {group}" if per else "the recording"
            raise UserError(
                f"{whose} has {len(members)} cycles, so --cycles must lie within 0:{len(members)}"
            )
        chosen += members[first:stop].tolist()
    if not chosen:
        raise UserError("no cycle is left; widen --cycles or --where")
    if max(chosen) - min(chosen) + 1 == len(chosen):
        return recording.take(slice(min(chosen), max(chosen) + 1))  # A slice copies no samples.
    rows = np.sort(chosen)
    jumps = np.flatnonzero(np.diff(rows) > 1) + 1
    return replace(recording.take(rows), jumps=tuple(jumps.tolist()))


def _index(edge: str, count: int) -> int | None:
    """One end of `--cycles`, or None if it is left open."""
    if not edge:
        return None
    if edge.endswith("%"):
        return int(edge.removesuffix("%")) * count // 100
    return int(edge)


def _label_columns(recording: Recording, machine: Machine) -> Arrays:
    """Each cycle's cell in the columns of the labels, and its state for each component."""
    columns = {heading.lower(): cells for heading, cells in recording.label_cells.items()}
    if recording.labels is not None:
        for number, (name, component) in enumerate(machine.components.items()):
            # UNLABELLED is -1, and so picks the empty name at the end.
            names = np.array([*(state.name for state in component.states), ""])
            columns[name.lower()] = names[recording.labels[:, number]]
    return columns


def _column(columns: Arrays, name: str) -> NDArray[Any]:
    if name.lower() not in columns:
        advice = suggest(name, columns) if columns else "the recording has no labels"
        raise UserError(f"the labels have no column {name!r}; {advice}")
    return columns[name.lower()]


def _matching(name: str, column: NDArray[Any], values: list[str]) -> Flags:
    distinct, index_of_each_cycle = np.unique(column, return_inverse=True)
    known = [as_name(cell).lower() for cell in distinct]
    wanted = [as_name(value).lower() for value in values]
    for value in wanted:
        if value not in known:
            raise UserError(f"no cycle has {name} = {value}; {suggest(value, known)}")
    return np.isin(known, wanted)[index_of_each_cycle]
