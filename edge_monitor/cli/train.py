"""Train a model on a labelled recording, and write its bundle."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from msgspec import structs

from edge_monitor.bundle import write_bundle
from edge_monitor.cli import arguments
from edge_monitor.errors import UserError, suggest
from edge_monitor.machine import Windowing, load_machine


def configure(parser: ArgumentParser) -> None:
    arguments.add_recording(parser)
    parser.add_argument("--machine", required=True, help="a built-in machine, or a TOML file")
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="file to write")
    parser.add_argument(
        "--arch",
        metavar="NAME",
        help="ma-ms1dcnn (default for cycles), cnn-lstm-attention (default for sliding windows), "
        "1dffcnn or stacked-lstm",
    )
    parser.add_argument(
        "--window",
        type=arguments.number(0.1, 3600),
        metavar="SECONDS",
        help="length of the sliding windows (default: the machine's)",
    )
    parser.add_argument(
        "--epochs", type=arguments.whole(1, 100_000), metavar="N", help="default: by architecture"
    )
    parser.add_argument(
        "--note", default="", help="kept in the bundle, such as credit for the data"
    )
    arguments.add_seed(parser)
    arguments.add_device(parser)


def run(options: Namespace) -> None:
    from edge_monitor.recordings.uci import read_recording

    out: Path = options.out
    if out.is_dir() or not os.access(out.parent, os.W_OK):
        raise UserError(f"cannot write {out}; --out must be a file in a folder you can write to")
    machine = load_machine(options.machine)
    if options.window:
        if not machine.window.hop:
            raise UserError(f"{machine.name} is diagnosed cycle by cycle; leave out --window")
        machine = structs.replace(machine, window=Windowing(options.window, machine.window.hop))
    recording = read_recording(options.recording, machine).take(options.cycles)

    from edge_monitor.cli.progress import progress_bar
    from edge_monitor.inference.torchscript import choose_device
    from edge_monitor.training.examples import cut_examples
    from edge_monitor.training.train import RECIPES, train, windows_by_state

    architecture = options.arch or ("cnn-lstm-attention" if machine.window.hop else "ma-ms1dcnn")
    if architecture not in RECIPES:
        raise UserError(f"no architecture {architecture!r}; {suggest(architecture, RECIPES)}")
    recipe = RECIPES[architecture]
    recipe = recipe._replace(epochs=options.epochs or recipe.epochs)
    device = choose_device(options.device)
    examples = cut_examples(recording, machine)
    for component, counts in windows_by_state(examples, machine).items():
        if absent := [state for state, count in counts.items() if not count]:
            print(
                f"warning: the model will never report {component} as {' or '.join(absent)}: "
                "the recording has no example",
                file=sys.stderr,
            )
    with progress_bar(f"Training on {device.type}", recipe.epochs) as step:
        bundle = train(
            examples, machine, architecture, recipe, options.seed, device, step, options.note
        )
    write_bundle(bundle, out)
    print(f"Wrote {out}: {bundle.name}, {architecture}, {out.stat().st_size / 1e6:.1f} MB")
