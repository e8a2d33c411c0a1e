"""Drafts a machine description from a recording, for its owner to correct."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import DATA, MARK, MAX_HZ, UNKNOWN
from edge_monitor.config.tomlfile import read_toml
from edge_monitor.recordings.archive import File, open_files
from edge_monitor.recordings.labels import END, FILE, START, STATE, Labels
from edge_monitor.recordings.names import as_name
from edge_monitor.recordings.numbers import read_numbers, split_rows
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.read import is_uci, with_labels_beside
from edge_monitor.recordings.sheet import UNIT, NotNumeric, key_of
from edge_monitor.recordings.signals import Series, read_signals
from edge_monitor.recordings.tables import PROSE, find_tables
from edge_monitor.recordings.uci import ABOUT, LABELS, About
from edge_monitor.recordings.usual_length import usual_length

HEALTHY = r"0|ok|good|healthy|normal|nominal|optimal|none|no_.*|full_.*|tight|new|base(line)?"
GUESS = "put the healthy one first: none of the labels says which it is"
MAX_STATES = 20
NOT_COMPONENTS = {
    key_of(heading)
    for heading in [*FILE, *START, *END, "time", "date", "note", "notes", "comment", "by"]
}
# Tables are taken for a cycle each if there are so many of them, and they are so short.
MIN_CYCLE_FILES = 8
MAX_CYCLE_SAMPLES = 200_000
FILES_TRIED = 20  # Their usual length is taken from about so many.
# The drafted sliding windows are like those of the built-in aircraft.
SAMPLES_PER_HOP = 100
HOPS_PER_WINDOW = 6

States = dict[str, list[str]]  # Each component's labels, as they come.


class Findings(NamedTuple):
    window_lines: list[str]
    sensor_lines: list[str]
    states: States


class Draft(NamedTuple):
    text: str
    is_healthy_guessed: bool  # Some component's labels do not say which state is the healthy one.


def draft_machine(path: Path, name: str, options: Options) -> Draft:
    with open_files(path) as files:
        if is_uci(path, files, None):
            findings = _from_uci(files)
        else:
            findings = _from_tables(files, with_labels_beside(path, options))
    lines = [
        "# Drafted from a recording. Check the window and the rates, delete what is no sensor or",
        "# merely dates the data, and give each faulty state its severity and advice.",
        "format = 1",
        f"name = {_quoted(as_name(name) or 'machine')}",
        *findings.window_lines,
        "",
        "[sensors]",
        *findings.sensor_lines,
    ]
    is_healthy_guessed = False
    for component, cells in findings.states.items():
        if labels := _labels_by_state(component, cells):
            lines += _component_lines(component, labels)
            is_healthy_guessed |= not any(map(_is_healthy, labels))
    return Draft("\n".join(lines) + "\n", is_healthy_guessed)


def _from_tables(files: list[File], options: Options) -> Findings:
    tables, labels = find_tables(files, None, options)
    signals = read_signals(tables[0], None, options)
    sensors: dict[str, Series] = {}
    sensor_lines = []
    for heading, read in signals.readers.items():
        try:
            series = read()
        except NotNumeric:
            sensor_lines.append(f"# {_quoted(heading)} holds text")
            continue
        if len(series.times) > 1 and key_of(heading) != MARK:
            sensors[heading] = series
    if not sensors:
        raise UserError(f"{tables[0]} has no column of numbers that could be a sensor")

    # The step and the length are in the table's own unit of time.
    step = min(series.step for series in sensors.values())
    length = max(np.ptp(series.times) + series.step for series in sensors.values())
    unit_is_guessed = signals.kind == "counted" and step >= 1
    unit = 1e-3 if unit_is_guessed else 1.0
    rates = {}
    for heading, series in sensors.items():
        hz = min(float(f"{1 / (series.step * unit):.3g}"), MAX_HZ)
        name = as_name(UNIT.sub("", heading)) or "sensor"
        if name in rates:
            name += f"_{len(sensor_lines)}"
        line = _sensor_line(name, heading, hz, signals.sheet.units.get(heading))
        if np.ptp(series.times) < length / 2:
            sensor_lines.append(f"# {line}  # most of it is empty")
        else:
            rates[name] = hz
            sensor_lines.append(line)

    marks = signals.marks()
    if marks is not None and len(marks) > 1:
        window = f"window = {{ seconds = {usual_length(sensors.values(), marks) * unit:.4g} }}"
    elif len(tables) >= MIN_CYCLE_FILES and length / step < MAX_CYCLE_SAMPLES:
        others = tables[1 :: len(tables) // FILES_TRIED + 1]
        seconds = float(np.median([length, *(_length(file, sensors, options) for file in others)]))
        window = f"window = {{ seconds = {seconds * unit:.4g} }}  # each file is a cycle"
    else:
        hop = max(SAMPLES_PER_HOP / max(rates.values()), 1 / min(rates.values()), 1)
        seconds = HOPS_PER_WINDOW * hop
        window = f"window = {{ seconds = {seconds:.4g}, hop = {hop:.4g} }}  # no hop for cycles"
    window_lines = [window]
    if unit_is_guessed:
        window_lines.append("# The times have no unit, and were taken for milliseconds.")
    return Findings(window_lines, sensor_lines, _states_in(labels) if labels else {})


def _length(file: File, headings: Iterable[str], options: Options) -> float:
    """In the table's own unit of time."""
    readers = read_signals(file, None, options).readers
    sensors = [readers[heading]() for heading in headings if heading in readers]
    lengths = [np.ptp(each.times) + each.step for each in sensors if len(each.times) > 1]
    return float(max(lengths, default=0))


def _sensor_line(name: str, heading: str, hz: float, unit: str | None) -> str:
    fields = [f"hz = {hz:g}"]
    if unit:
        fields.append(f"unit = {_quoted(unit)}")
    # "P 1" and "P1" would match each other, so a name that ends in a digit must be exact.
    if key_of(name) != key_of(heading) or (name[-1].isdigit() and name != heading):
        fields.append(f"column = {_quoted(heading)}")
    return f"{_key(name)} = {{ {', '.join(fields)} }}"


def _states_in(labels: Labels) -> States:
    sheet = labels.sheet
    component_heading = sheet.find("component")
    state_heading = sheet.find(*STATE)
    if not state_heading:
        headings = [heading for heading in sheet.columns if key_of(heading) not in NOT_COMPONENTS]
        return {as_name(heading): labels.column(heading) for heading in headings}
    if not component_heading:
        return {as_name(state_heading): labels.column(state_heading)}
    states: States = {}
    pairs = zip(labels.column(component_heading), labels.column(state_heading), strict=True)
    for name, cell in pairs:
        if name:
            states.setdefault(as_name(name).lower(), []).append(cell)
    for cells in states.values():
        if not any(map(_is_healthy, cells)):  # A maintenance log may name only the faults.
            cells.insert(0, "healthy")
    return states


def _from_uci(files: list[File]) -> Findings:
    named = {file.name: file for file in files}
    widths = {
        file.path.stem: read_numbers(str(file), file.read_text()).shape[1]
        for file in files
        if file.name.endswith(".txt") and not file.name.startswith((LABELS, *PROSE))
    }
    about = read_toml(named[ABOUT], About) if ABOUT in named else About()
    seconds = about.cycle_seconds or min(widths.values())
    sensor_lines = [
        f"{_key(as_name(name))} = {{ hz = {width / seconds:g} }}" for name, width in widths.items()
    ]
    states: States = {}
    if LABELS in named:
        text = named[LABELS].read_text()
        words = frozenset(re.findall(r"[\w.-]+", text.lower()))
        rows = [row.text.split("\t") for row in split_rows(str(named[LABELS]), text, words)]
        for number, cells in enumerate(zip(*rows, strict=False), 1):
            states[f"component{number}"] = list(cells)
    return Findings([f"window = {{ seconds = {seconds:g} }}"], sensor_lines, states)


def _labels_by_state(name: str, cells: list[str]) -> dict[str, str]:
    """A column that cannot be a component gives none."""
    labels = {as_name(cell).lower(): cell.strip() for cell in cells if as_name(cell)}
    if "" in cells and not any(map(_is_healthy, labels)):
        labels = {"healthy": "healthy"} | labels
    if not 2 <= len(labels) <= MAX_STATES or name == DATA or UNKNOWN in labels:
        return {}
    return labels


def _component_lines(name: str, labels: dict[str, str]) -> list[str]:
    healthy_first = sorted(labels, key=lambda state: not _is_healthy(state))
    note = "the healthy one first" if _is_healthy(healthy_first[0]) else GUESS
    lines = ["", f"[components.{_key(name)}]", f"states = [  # {note}"]
    for state in healthy_first:
        if re.fullmatch(r"-?\d+(\.\d+)?", labels[state]):
            naming = f'name = "state_{state}", label = {float(labels[state]):g}'
        else:
            naming = f"name = {_quoted(state)}"
        if state == healthy_first[0]:
            lines.append(f'    {{ {naming}, severity = "ok" }},')
        else:
            lines.append(f'    {{ {naming}, severity = "warning", advice = "" }},')
    return [*lines, "]"]


def _is_healthy(label: str) -> bool:
    return bool(re.fullmatch(HEALTHY, as_name(label).lower()))


def _key(name: str) -> str:
    """The name as a TOML key."""
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _quoted(name)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
