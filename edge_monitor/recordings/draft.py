"""Drafts a machine description from a recording, for its owner to correct."""

import json
import re
from pathlib import Path

import numpy as np

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import DATA, MARK, MAX_HZ, UNKNOWN
from edge_monitor.config.tomlfile import read_toml
from edge_monitor.recordings.archive import File, open_files
from edge_monitor.recordings.labels import END, FILE, START, STATE, Labels
from edge_monitor.recordings.numbers import read_numbers, split_rows
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.read import is_uci, with_labels_beside
from edge_monitor.recordings.recording import as_name
from edge_monitor.recordings.sheet import UNIT, key_of
from edge_monitor.recordings.signals import read_signals
from edge_monitor.recordings.tables import PROSE, sort_out
from edge_monitor.recordings.uci import ABOUT, LABELS, About

HEALTHY = r"0|ok|good|healthy|normal|nominal|optimal|none|no_.*|full_.*|tight|new|base(line)?"
GUESS = "put the healthy one first: none of the labels says which it is"
MAX_STATES = 20
NOT_COMPONENTS = {
    *map(key_of, [*FILE, *START, *END, "time", "date", "note", "notes", "comment", "by"])
}

States = dict[str, list[str]]  # each component's labels, as they come


def draft_machine(path: Path, name: str, options: Options) -> str:
    with open_files(path) as files:
        if is_uci(path, files, None):
            window, sensors, states = _from_uci(files)
        else:
            window, sensors, states = _from_tables(files, with_labels_beside(path, options))
    lines = [
        "# Drafted from a recording. Check the window and the rates, delete what is no sensor or",
        "# merely dates the data, and give each faulty state its severity and advice.",
        f"format = 1\nname = {_quoted(as_name(name) or 'machine')}\n{window}\n\n[sensors]",
        *sensors,
    ]
    for component, cells in states.items():
        lines += _component(component, cells)
    return "\n".join(lines) + "\n"


def _from_tables(files: list[File], options: Options) -> tuple[str, list[str], States]:
    tables, labels = sort_out(files, None, options)
    signals, found, lines = read_signals(tables[0], None, options), {}, []
    for heading, read in signals.readers.items():
        try:
            found[heading] = read()
        except UserError as error:
            if "not a number" not in str(error) and "no numbers" not in str(error):
                raise
            lines.append(f"# {_quoted(heading)} holds text")
    found = {h: s for h, s in found.items() if len(s.times) > 1 and key_of(h) != MARK}
    if not found:
        raise UserError(f"{tables[0]} has no column of numbers that could be a sensor")
    step = min(series.step for series in found.values())
    guessed = signals.kind == "counted" and step >= 1
    unit = 1e-3 if guessed else 1.0
    length = max(np.ptp(series.times) + series.step for series in found.values())
    marks, rates = signals.marks(), {}
    for heading, series in found.items():
        hz = min(float(f"{1 / (series.step * unit):.3g}"), MAX_HZ)
        name = as_name(UNIT.sub("", heading)) or "sensor"
        name += f"_{len(lines)}" * (name in rates)
        fields = f"hz = {hz:g}"
        fields += f", unit = {_quoted(u)}" if (u := signals.sheet.units.get(heading)) else ""
        fields += (
            f", column = {_quoted(heading)}"
            if key_of(name) != key_of(heading) or (name[-1].isdigit() and name != heading)
            else ""
        )
        if np.ptp(series.times) < length / 2:
            lines.append(f"# {_key(name)} = {{ {fields} }}  # most of it is empty")
        else:
            rates[name] = hz
            lines.append(f"{_key(name)} = {{ {fields} }}")
    if marks is not None and len(marks) > 1:
        window = f"window = {{ seconds = {np.quantile(np.diff(marks), 0.1) * unit:.4g} }}"
    elif len(tables) >= 8 and length / step < 200_000:
        window = f"window = {{ seconds = {length * unit:.4g} }}  # each file is a cycle"
    else:
        hop = max(100 / max(rates.values()), 1 / min(rates.values()), 1)
        window = f"window = {{ seconds = {6 * hop:.4g}, hop = {hop:.4g} }}  # no hop for cycles"
    note = "\n# The times have no unit, and were taken for milliseconds." * guessed
    return window + note, lines, _states_in(labels) if labels else {}


def _states_in(labels: Labels) -> States:
    sheet, states = labels.sheet, States()
    which, state = sheet.find("component"), sheet.find(*STATE)
    if which and state:
        for name, cell in zip(labels.column(which), labels.column(state), strict=True):
            if name:
                states.setdefault(as_name(name).lower(), []).append(cell)
        return {
            name: cells if any(map(_is_healthy, cells)) else ["healthy", *cells]
            for name, cells in states.items()
        }
    headings = [state] if state else [h for h in sheet.columns if key_of(h) not in NOT_COMPONENTS]
    return {as_name(heading): labels.column(heading) for heading in headings}


def _from_uci(files: list[File]) -> tuple[str, list[str], States]:
    named = {file.name: file for file in files}
    sensors = [
        f for f in files if f.name.endswith(".txt") and not f.name.startswith((LABELS, *PROSE))
    ]
    widths = {f.path.stem: read_numbers(str(f), f.read_bytes()).shape[1] for f in sensors}
    about = read_toml(named[ABOUT], About) if ABOUT in named else About()
    seconds, states = about.cycle_seconds or min(widths.values()), States()
    if file := named.get(LABELS):
        data = file.read_bytes()
        words = frozenset(re.findall(r"[\w.-]+", data.decode(errors="replace").lower()))
        rows = [row.text.split("\t") for row in split_rows(str(file), data, words)]
        states = {f"component{n}": [*cells] for n, cells in enumerate(zip(*rows, strict=False), 1)}
    lines = [f"{_key(as_name(name))} = {{ hz = {n / seconds:g} }}" for name, n in widths.items()]
    return f"window = {{ seconds = {seconds:g} }}", lines, states


def _component(name: str, cells: list[str]) -> list[str]:
    labels = {as_name(cell).lower(): cell.strip() for cell in cells if as_name(cell)}
    if "" in cells and not any(map(_is_healthy, labels)):
        labels = {"healthy": "healthy"} | labels
    if not 2 <= len(labels) <= MAX_STATES or name == DATA or UNKNOWN in labels:
        return []
    order = sorted(labels, key=lambda state: not _is_healthy(state))
    note = "the healthy one first" if _is_healthy(order[0]) else GUESS
    lines = [f"\n[components.{_key(name)}]", f"states = [  # {note}"]
    for n, state in enumerate(order):
        number = re.fullmatch(r"-?\d+(\.\d+)?", labels[state])
        names = (
            f'name = "state_{state}", label = {float(number[0]):g}'
            if number
            else f"name = {_quoted(state)}"
        )
        judged = 'severity = "warning", advice = ""' if n else 'severity = "ok"'
        lines.append(f"    {{ {names}, {judged} }},")
    return [*lines, "]"]


def _is_healthy(label: str) -> bool:
    return bool(re.fullmatch(HEALTHY, as_name(label).lower()))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _quoted(name)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
