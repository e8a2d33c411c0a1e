"""Picks the cycles of a recording that a command is to work on."""

import numpy as np

from edge_monitor.base.arrays import Arrays
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.recording import Recording, as_name


def select(
    recording: Recording,
    machine: Machine,
    cycles: tuple[str, str],
    per: str | None,
    where: list[tuple[str, list[str]]],
) -> Recording:
    """`cycles` are numbers or percentages, counted within each value of the column `per`."""
    columns, keep = _columns(recording, machine), np.ones(len(recording), bool)

    def column(name: str) -> np.ndarray:
        if name.lower() not in columns:
            advice = suggest(name, columns) if columns else "the recording has no labels"
            raise UserError(f"the labels have no column {name!r}; {advice}")
        return columns[name.lower()]

    for name, values in where:
        cells, rows = np.unique(column(name), return_inverse=True)
        known, wanted = (
            [as_name(cell).lower() for cell in cells],
            [as_name(v).lower() for v in values],
        )
        if absent := [value for value in wanted if value not in known]:
            raise UserError(f"no cycle has {name} = {absent[0]}; {suggest(absent[0], known)}")
        keep &= np.isin(known, wanted)[rows]
    groups, chosen = column(per) if per else np.zeros(len(recording)), []
    for group in np.unique(groups[keep]):
        members = np.flatnonzero(keep & (groups == group))
        first, stop = (_place(edge, len(members)) for edge in cycles)
        if max((first or 0) + 1, stop or 0) > len(members):
            whose = f"{per} {group}" if per else "the recording"
            raise UserError(
                f"{whose} has {len(members)} cycles, so --cycles must lie within 0:{len(members)}"
            )
        chosen += members[first:stop].tolist()
    if not chosen:
        raise UserError("no cycle is left; widen --cycles or --where")
    if max(chosen) - min(chosen) + 1 == len(chosen):
        return recording.take(slice(min(chosen), max(chosen) + 1))  # a view, and no copy
    return recording.take(np.sort(chosen))


def _place(edge: str, count: int) -> int | None:
    return (int(edge[:-1]) * count // 100 if "%" in edge else int(edge)) if edge else None


def _columns(recording: Recording, machine: Machine) -> Arrays:
    columns = {heading.lower(): cells for heading, cells in recording.notes.items()}
    for c, (name, component) in enumerate(machine.components.items()):
        if recording.labels is not None:
            names = np.array([*(state.name for state in component.states), ""])
            columns[name.lower()] = names[recording.labels[:, c]]
    return columns
