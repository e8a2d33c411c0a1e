"""Train a model on a labelled recording, and write its bundle."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge_monitor.cli import arguments


def configure(parser: ArgumentParser) -> None:
    arguments.add_recording(parser)
    parser.add_argument("--machine", required=True, help="a built-in machine, or a TOML file")
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="file to write")
    parser.add_argument(
        "--note", default="", help="kept in the bundle, such as credit for the data"
    )
    arguments.add_training(parser)


def run(options: Namespace) -> None:
    from edge_monitor.bundle import write_bundle
    from edge_monitor.recordings.uci import read_recording

    out: Path = options.out
    arguments.check_writable(out)
    machine = arguments.machine_to_train(options)
    recording = read_recording(options.recording, machine).take(options.cycles)

    from edge_monitor.cli.progress import progress_bar
    from edge_monitor.inference.torchscript import choose_device
    from edge_monitor.training.examples import cut_examples
    from edge_monitor.training.train import Plan, train, windows_by_state

    plan = Plan.make(machine, options.arch, options.epochs, options.recipe == "paper")
    device = choose_device(options.device)
    examples = cut_examples(recording, machine)
    for component, counts in windows_by_state(examples, machine).items():
        if absent := [state for state, count in counts.items() if not count]:
            print(
                f"warning: the model will never report {component} as {' or '.join(absent)}: "
                "the recording has no example",
                file=sys.stderr,
            )
    with progress_bar(f"Training on {device.type}", plan.epochs) as step:
        bundle = train(examples, plan, options.seed, device, step, options.note)
    if not machine.window.hop and not bundle.part("template"):
        print(
            "warning: no sensor shows reliably where a cycle starts; this model needs exact marks",
            file=sys.stderr,
        )
    write_bundle(bundle, out)
    print(f"Wrote {out}: {bundle.name}, {plan.architecture}, {out.stat().st_size / 1e6:.1f} MB")
