"""Recordings that are tables, and their labels."""

import re
import shutil
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pandas as pd
import pytest
from support.press import MACHINE, SECONDS, make_recording

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine, Sensor, Windowing
from edge_monitor.recordings.draft import draft_machine
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.selection import select

CLEAN = make_recording([0, 1, 2])
ORIGIN = datetime(2026, 1, 13, 15, tzinfo=UTC)
SLIDING = msgspec.structs.replace(MACHINE, window=Windowing(6, 1))
LABELS = """start,end,seal
2026-01-13T15:00:00Z,2026-01-13T15:00:20Z,tight
2026-01-13T15:00:20Z,2026-01-13T15:00:40Z,worn
2026-01-13T15:00:40Z,,blown
"""


def frame(recording=CLEAN):
    columns = {}
    for sensor, stream in recording.streams.items():
        ms = np.arange(stream.size) * round(1000 / recording.hz(sensor))
        columns[sensor] = pd.Series(stream.ravel(), ORIGIN + pd.to_timedelta(ms, "ms"))
    return pd.DataFrame(columns).rename_axis("time")


WIDE = frame().to_csv(date_format="%Y-%m-%dT%H:%M:%S.%fZ")


def read(tmp_path, table=WIDE, labels=LABELS, machine=MACHINE, **options):
    (tmp_path / "week.csv").write_bytes(table.encode())
    (tmp_path / "week.labels.csv").write_bytes(labels.encode())
    return read_recording(tmp_path / "week.csv", machine, Options(**options))


def assert_clean(recording, dated=True):
    np.testing.assert_equal(recording.streams, CLEAN.streams)
    np.testing.assert_equal(recording.labels, CLEAN.labels)
    if dated:
        np.testing.assert_equal(recording.starts, ORIGIN.timestamp() + SECONDS * np.arange(3))


def restamp(pattern, hours=0):
    def spell(match):
        moment = datetime.fromisoformat(match[0]) + timedelta(hours=hours)
        return moment.strftime(pattern) if isinstance(pattern, str) else pattern(moment)

    return lambda text: re.sub(r"2026\S+?Z", spell, text)


def continental(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        continental,
        lambda text: "Press 7, morning shift\nExported by,Kim\n\n" + text.upper(),
        lambda text: "Press 7;;;\n;;;\n" + continental(text).replace("\n", "\n\n;;;\n", 9),
        lambda text: text.replace("P,F,T\n", "p [bar],F (l/min),T\n"),
        lambda text: text.replace("P,F,T\n", "P,F,T\nUTC,bar,l/min,°C\n"),
        lambda text: "\n".join(f'"{line}"'.replace(",", '","') for line in text.splitlines()),
        lambda text: text.replace("\n", ",\n"),
        lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
        restamp("%Y-%m-%d %H:%M:%S.%f+02:00", hours=2),
        lambda text: text.replace(",,\n", ",NaN,#N/A\n"),
        restamp("%Y/%m/%d %H:%M:%S.%f"),
        restamp("%d.%m.%Y %H:%M:%S.%f"),
        restamp("%m/%d/%Y %I:%M:%S.%f %p"),
        restamp("%d-%b-%y %H:%M:%S.%f"),
        restamp(lambda moment: f"{moment.timestamp() * 1000:.0f}"),
    ],
)
def test_tables_as_people_save_them(tmp_path, change):
    assert_clean(read(tmp_path, change(WIDE), change(LABELS)))


def test_a_historians_long_table_with_its_own_tags_and_qualities(tmp_path):
    long = frame().stack().dropna().rename_axis(["Timestamp", "TagName"]).reset_index(name="Value")
    long["TagName"], long["Quality"] = "Plant.Press." + long["TagName"], "Good"
    sensors = {n: Sensor(s.hz, column=f"Plant.Press.{n}") for n, s in MACHINE.sensors.items()}
    machine = msgspec.structs.replace(MACHINE, sensors=sensors)
    assert_clean(read(tmp_path, long.to_csv(index=False), machine=machine))
    long.loc[0, "Quality"] = "Bad"
    assert np.isnan(read(tmp_path, long.to_csv(index=False), machine=machine).streams["P"][0, 0])


def test_parquet_from_pandas_with_slow_sensors_repeated_on_every_row(tmp_path):
    frame().ffill().rename_axis(None).to_parquet(tmp_path / "week.parquet")
    (tmp_path / "log.csv").write_text(LABELS)
    recording = read_recording(tmp_path / "week.parquet", MACHINE, Options(tmp_path / "log.csv"))
    for sensor, stream in CLEAN.streams.items():
        np.testing.assert_allclose(recording.streams[sensor], stream, rtol=1e-5)


def test_a_table_of_changes_only_is_filled_in_with_hold(tmp_path):
    table = frame()
    table.iloc[1:, 2] = np.nan
    stream = read(tmp_path, table.to_csv(), hold=30).streams["T"].ravel()
    assert np.isfinite(stream).tolist() == [True] * 31 + [False] * 29


@pytest.fixture
def strokes(tmp_path):
    (tmp_path / "strokes/day 1").mkdir(parents=True)
    for cycle, number in enumerate([2, 10, 11]):
        table = frame(CLEAN.take(slice(cycle, cycle + 1))).reset_index(drop=True)
        table.rename_axis("Time").to_csv(tmp_path / f"strokes/day 1/stroke {number}.txt", sep="\t")
    rows = (
        "File;Unit;Condition\nday 1\\stroke 2.txt;a;Tight\nstroke 10;a;1\nSTROKE 11.TXT;b;blown\n"
    )
    (tmp_path / "strokes/labels.csv").write_text(rows)
    return tmp_path / "strokes"


@pytest.mark.parametrize("archive", [None, "zip", "xztar"])
def test_a_file_per_cycle(strokes, archive):
    path = (
        type(strokes)(shutil.make_archive(strokes, archive, strokes.parent, "strokes"))
        if archive
        else strokes
    )
    assert_clean(read_recording(path, MACHINE), dated=False)


@pytest.mark.parametrize(
    ("cycles", "per", "where", "states"),
    [
        (("", "50%"), "unit", [], [0]),
        (("50%", ""), "UNIT", [], [1, 2]),
        (("1", ""), None, [("seal", ["tight", "blown"])], [2]),
    ],
)
def test_cycles_are_chosen_by_their_labels(strokes, cycles, per, where, states):
    chosen = select(read_recording(strokes, MACHINE), MACHINE, cycles, per, where)
    assert chosen.labels[:, 0].tolist() == states


def test_a_maintenance_log_leaves_out_what_it_does_not_cover(tmp_path):
    log = "From,To,Component,State,Note\n2026-01-13 16:00:10,2026-01-13 16:00:50,,,running\n"
    log += "2026-01-13 16:00:30,2026-01-13 16:00:40,Seal,Worn,weeping\n"
    labels = read(tmp_path, WIDE, log, SLIDING, timezone="Europe/Berlin").labels[:, 0].tolist()
    assert labels == [-1] * 10 + [0] * 20 + [1] * 10 + [0] * 10 + [-1] * 10


def test_a_cycle_column_and_pauses(tmp_path):
    table = frame()
    table["Cycle"] = np.repeat([7, 8, 9], 2000)
    table.index += pd.to_timedelta(np.repeat([0, 3.3, 500], 2000), "s")
    recording = read(tmp_path, table.to_csv(), "start,end,seal\n,,tight")
    np.testing.assert_equal(recording.streams, CLEAN.streams)
    np.testing.assert_allclose(recording.starts - ORIGIN.timestamp(), [0, 23.3, 540], atol=1e-6)
    assert read(tmp_path, table.to_csv(), machine=SLIDING).stretches()[[19, 20, 40]].tolist() == [
        0,
        1,
        2,
    ]


AMBIGUOUS = restamp("%m/%d/%Y %H:%M:%S.%f", hours=-24 * 11)


@pytest.mark.parametrize(
    ("table", "labels", "message"),
    [
        (
            WIDE.replace(",,\n", ",\n", 1),
            LABELS,
            r"week.csv, line 3: 3 cells where the header on line 1 has 4",
        ),
        (
            "Title\n\n" + WIDE.replace(",,\n", ",oops,\n", 1),
            LABELS,
            "week.csv, line 5: 'oops' in F",
        ),
        (
            AMBIGUOUS(WIDE),
            LABELS,
            "week.csv, line 2: '01/02/2026 .* day or the month; pass --dates",
        ),
        (WIDE, AMBIGUOUS(LABELS), "labels.csv, line 2: .* day or the month"),
        (WIDE, LABELS.replace("worn", "wron"), "labels.csv, line 3: seal has no state 'wron'"),
        (WIDE, LABELS.replace("Z", ""), "labels.csv, line 2: .* name the zone with --timezone"),
        (
            WIDE,
            LABELS.replace("40Z,,", "20Z,,"),
            "line 4: seal has another state in an earlier row",
        ),
        (WIDE, LABELS.replace("01-13T15:00:40Z,,", "02-30T15:00:40Z,,"), "line 4: .* is no date"),
        (WIDE, "file,seal\nmonth.csv,worn", "line 2: 'month.csv': the recording has no such file"),
        (restamp("%Y-%m-%d %H:%M:%S")(WIDE), LABELS, "line 3: P has another value .* too coarse"),
        (WIDE.replace(",F,", ",Flow,"), LABELS, "has no F, which press needs"),
        (WIDE.replace(",F,", ",P,"), LABELS, "two columns named 'P'"),
        (restamp("%y-%m-%d %H:%M:%S.%f")(WIDE), LABELS, "line 2: .* could begin with the year"),
        (WIDE, LABELS.replace(",tight", ',"tight'), "line 2: a quotation mark is never closed"),
        (WIDE.partition("\n")[2], LABELS, "expected a header"),
        (
            "time (ms)\tP\tF\tT\n0\t1,234\t2\t3\n10\t1,235\t2\t3",
            LABELS,
            "line 2: .* decimals or thousands",
        ),
        (WIDE.encode("utf-16-le").decode("latin-1"), LABELS, "save it as CSV UTF-8"),
    ],
    ids=range(17),
)
def test_a_bad_table_is_named_with_its_line(tmp_path, table, labels, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, table, labels)


def test_the_order_of_a_date_can_be_given(tmp_path):
    for order, day in (("mdy", "01-02"), ("dmy", "02-01")):
        start = read(tmp_path, AMBIGUOUS(WIDE), AMBIGUOUS(LABELS), dates=order).starts[0]
        assert start == datetime.fromisoformat(f"2026-{day}T15:00Z").timestamp()


def test_a_draft_reads_the_table_that_it_came_from(tmp_path):
    table = continental(WIDE.replace("P,F,T", "Druck [bar],Flow rate,T"))
    (tmp_path / "week.csv").write_text(table)
    (tmp_path / "week.labels.csv").write_text(LABELS)
    machine = msgspec.toml.decode(
        draft_machine(tmp_path / "week.csv", "my press", Options()).text, type=Machine
    )
    assert machine.sensors == {"Druck": Sensor(100, "bar"), "Flow_rate": Sensor(10), "T": Sensor(1)}
    assert [state.name for state in machine.components["seal"].states] == ["tight", "worn", "blown"]
    recording = read_recording(tmp_path / "week.csv", machine)
    np.testing.assert_equal(recording.streams["Druck"].ravel(), CLEAN.streams["P"].ravel())


def test_a_draft_of_the_uci_layout(press):
    machine = msgspec.toml.decode(draft_machine(press / "wear", "p", Options()).text, type=Machine)
    assert (machine.window, machine.sensors["F"]) == (Windowing(20), Sensor(10))
    assert read_recording(press / "wear", machine).labels[::2, 0].tolist() == [0, 1, 2, 0]


def test_labels_by_file_and_time_together_and_by_whole_days(tmp_path):
    both = LABELS.replace("start", "file,start").replace("\n2026", "\nweek.csv,2026")
    assert_clean(read(tmp_path, WIDE, both))
    days = "start,end,seal\n2026-01-13,2026-01-13,worn"
    assert read(tmp_path, WIDE, days, timezone="UTC").labels[:, 0].tolist() == [1, 1, 1]


def test_among_decimal_commas_a_point_marks_thousands(tmp_path):
    rows = "".join(f"{n};1,5;2.400;40\n" for n in range(20))
    recording = read(tmp_path, "time [s];P;F;T\n" + rows, "start;end;seal\n0;;tight")
    assert [stream[0, 0] for stream in recording.streams.values()] == [1.5, 2400, 40]


def long_table():
    long = frame().stack().dropna().rename_axis(["time", "tag"]).reset_index(name="value")
    return long.assign(quality="Good").to_csv(index=False)


def test_a_tag_spelt_with_two_kinds_of_space_is_one_sensor(tmp_path):
    table = long_table().replace(",P,", ",Main\u00a0P,", 100).replace(",P,", ",Main P,")
    sensors = MACHINE.sensors | {"P": Sensor(100, column="Main P")}
    assert_clean(read(tmp_path, table, machine=msgspec.structs.replace(MACHINE, sensors=sensors)))


def test_a_long_table_with_a_row_of_units(tmp_path):
    assert_clean(read(tmp_path, long_table().replace("quality\n", "quality\nUTC,,bar,\n")))


def test_a_first_label_with_no_times_is_not_a_row_of_units(tmp_path):
    labels = "start,end,seal\n,,tight\n2026-01-13T15:00:20Z,2026-01-13T15:00:40Z,worn\n"
    assert read(tmp_path, labels=labels).labels.ravel().tolist() == [0, 1, 0]


def test_labels_name_a_file_as_it_looks(tmp_path):
    frame(CLEAN.take(slice(1))).to_csv(tmp_path / "O\u0308l 1.csv")  # macOS spells Ö like this.
    (tmp_path / "labels.csv").write_text("file,seal\nÖl\u00a01.csv,worn\n")
    assert read_recording(tmp_path, MACHINE).labels.tolist() == [[1]]


def test_an_infinite_value_is_a_missing_sample(tmp_path):
    table = frame()
    table.iloc[0, 0] = np.inf
    stream = read(tmp_path, table.to_csv()).streams["P"]
    assert np.argwhere(~np.isfinite(stream)).tolist() == [[0, 0]] and np.isnan(stream[0, 0])
