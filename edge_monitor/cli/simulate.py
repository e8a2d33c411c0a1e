"""Simulate a machine: write a labelled recording, or stream it to the broker."""

import itertools
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edge_monitor.base.errors import UserError, suggest
from edge_monitor.cli import arguments
from edge_monitor.cli.progress import progress_bar
from edge_monitor.config.load import load_config
from edge_monitor.config.machine import Machine

if TYPE_CHECKING:
    from edge_monitor.recordings.traffic import Outgoing
    from edge_monitor.simulation.scenario import Fault

CYCLES_PER_RUN = 2
CYCLES_PER_RECORDING = 10

Traffic = Iterator[tuple[list["Outgoing"], bool]]  # Messages, and whether they are a cycle's.


class Output(NamedTuple):
    """The two things that can be done with a simulation. It runs only when one is called."""

    length: str  # This says how long the cycles are.
    write: Callable[[Callable[[], None]], None]  # It calls its argument after each cycle.
    traffic: Callable[[int], Traffic]  # Its argument is the time at which to begin.


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("machine", metavar="MACHINE", help="sim-aircraft, sim-press or sim-rig")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--out", type=Path, metavar="FOLDER", help="write a recording")
    target.add_argument("--asset", metavar="NAME", help="stream as this asset of --config")
    condition = parser.add_mutually_exclusive_group()
    condition.add_argument(
        "--fault",
        action="append",
        default=[],
        metavar="NAME[=SIZE[..SIZE]][@A:B]",
        help="from cycle A until B, such as actuator_leak=0.5..2@3:10; may be repeated",
    )
    condition.add_argument(
        "--runs",
        type=arguments.whole(1, 100_000),
        metavar="N",
        help="a set to train on: N independent runs that cover every state",
    )
    parser.add_argument(
        "--cycles",
        type=arguments.whole(1, 1_000_000),
        metavar="N",
        help=f"per run (default: {CYCLES_PER_RUN} with --runs, else {CYCLES_PER_RECORDING} for a "
        "recording and no end for a stream)",
    )
    arguments.add_seed(parser)
    arguments.add_config(parser)
    arguments.add_speed(parser)
    parser.add_argument("--no-wait", action="store_true", help="only publish; expect no daemon")


def run(options: Namespace) -> None:
    import asyncio

    from edge_monitor.simulation import PLANTS
    from edge_monitor.simulation.plant import Simulator
    from edge_monitor.simulation.press import Press
    from edge_monitor.simulation.scenario import parse_faults

    simulators: dict[str, type[Simulator]] = {**PLANTS, Press.name: Press}
    if not (simulator := simulators.get(options.machine)):
        raise UserError(f"no simulator {options.machine!r}; {suggest(options.machine, simulators)}")
    faults = parse_faults(options.fault, simulator)
    if options.runs:
        per_run = options.cycles or CYCLES_PER_RUN
        total = options.runs * per_run
    else:
        per_run = total = options.cycles or (CYCLES_PER_RECORDING if options.out else None)
    if total and any(fault.onset >= total for fault in faults):
        raise UserError(f"a fault sets in after the last of {total} cycles; raise --cycles")

    simulate = _press if simulator is Press else _fixed_cycles
    output = simulate(options, faults, per_run)
    if options.out:
        with progress_bar("Simulating", total) as step:
            output.write(step)
        print(f"Wrote {options.out}: {total} simulated cycles of {output.length}")
    else:
        asyncio.run(_stream(options, simulator.machine(), output.traffic, total))


def _fixed_cycles(options: Namespace, faults: list["Fault"], per_run: int | None) -> Output:
    from edge_monitor.recordings.traffic import cycle_messages
    from edge_monitor.recordings.uci import write_recording
    from edge_monitor.simulation import PLANTS
    from edge_monitor.simulation.scenario import run_cycles, training_runs

    plant = PLANTS[options.machine]
    if options.runs and per_run:
        cycles = training_runs(plant, options.runs, per_run, options.seed)
    else:
        cycles = itertools.islice(run_cycles(plant(options.seed), faults), per_run)

    def traffic(start: int) -> Traffic:
        for number, cycle in enumerate(cycles):
            yield cycle_messages(cycle, 0, start + number * cycle.seconds, plant.machine()), True

    write = partial(write_recording, cycles, options.out, plant.machine())
    return Output(f"{plant.seconds:g} s", write, traffic)


def _press(options: Namespace, faults: list["Fault"], per_run: int | None) -> Output:
    from edge_monitor.simulation.press import Press, press_runs
    from edge_monitor.simulation.press.output import traffic, write_periods

    if options.runs and per_run:
        periods = press_runs(options.runs, per_run, options.seed)
    else:
        # A stream goes on through the night, since the daemon takes a silence for lost data.
        periods = Press(options.seed, sends_at_rest=not options.out).run(faults, per_run)
    write = partial(write_periods, periods, options.out)
    return Output("varying length", write, partial(traffic, periods))


async def _stream(
    options: Namespace, machine: Machine, traffic: Callable[[int], Traffic], total: int | None
) -> None:
    from edge_monitor.config.bundle import bundle_of
    from edge_monitor.mqtt.feeder import feeding
    from edge_monitor.simulation.press import Press

    config = load_config(options.config)
    settings = config.asset(options.asset)
    expected = bundle_of(settings).manifest.machine
    if not expected.sensors.keys() <= machine.sensors.keys():
        key = "machine" if machine.name == Press.name else "model"  # The press has no model.
        raise UserError(
            f"{options.asset} expects the sensors of {expected.name}; "
            f'give it {key} = "{machine.name}"'
        )
    paced = not options.no_wait
    with progress_bar(f"Streaming to {options.asset}", total) as step:
        async with feeding(
            config.broker, options.asset, options.speed, paced, plain=settings.is_plain
        ) as feeder:
            for messages, is_cycle in traffic(int(time.time())):
                await feeder.send(messages)
                if is_cycle:
                    step()
            await feeder.finish()
