"""Train a model on a recording, write its bundle, and score it on cycles held out."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from edge_monitor.base.errors import UserError
from edge_monitor.cli import arguments, reading

if TYPE_CHECKING:
    from edge_monitor.config.bundle import Bundle
    from edge_monitor.config.machine import Machine
    from edge_monitor.recordings.recording import Recording
    from edge_monitor.training.plan import Plan


def configure(parser: ArgumentParser) -> None:
    reading.add_recording(parser)
    parser.add_argument(
        "--machine",
        help="a built-in machine or a TOML file, which is drafted if it does not exist "
        "(default: the bundle's name with .toml)",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="file to write")
    parser.add_argument(
        "--note", default="", help="kept in the bundle, such as credit for the data"
    )
    parser.add_argument(
        "--no-score", action="store_true", help="skip the second training, which the score needs"
    )
    arguments.add_training(parser)


def run(options: Namespace) -> None:
    from edge_monitor.config.bundle import ANOMALY

    arguments.check_writable(options.out)
    options.machine = options.machine or str(options.out.with_suffix(".toml"))
    _draft_if_absent(options)
    machine = arguments.machine_to_train(options)
    recording = reading.read(options, machine)

    from edge_monitor.training.check_labels import check_labels
    from edge_monitor.training.healthy import has_faults
    from edge_monitor.training.plan import Plan

    if options.arch and options.arch != ANOMALY:
        recording.require_labels()
    for warning in check_labels(recording, machine, only_healthy=options.arch == ANOMALY):
        _warn(warning)
    architecture = options.arch or (None if has_faults(recording) else ANOMALY)
    plan = Plan.make(machine, architecture, options.epochs, options.recipe == "paper")
    if plan.architecture == ANOMALY:
        _train_anomaly_model(options, recording, plan)
    else:
        _train_classifier(options, recording, plan)


def _train_anomaly_model(options: Namespace, recording: "Recording", plan: "Plan") -> None:
    from edge_monitor.evaluation.alarms import held_out_alarms
    from edge_monitor.training.healthy import train_on_healthy

    machine = plan.machine
    if recording.labels is None or not machine.components:
        _warn("no component of the recording is labelled, so all of it is taken to be healthy")
    _write(train_on_healthy(recording, machine, options.seed, options.note), machine, options.out)
    if not options.no_score:
        print(_score(lambda: held_out_alarms(recording, machine, options.seed)))


def _train_classifier(options: Namespace, recording: "Recording", plan: "Plan") -> None:
    from edge_monitor.cli.progress import progress_bar
    from edge_monitor.evaluation.held_out import held_out_score
    from edge_monitor.inference.torchscript import choose_device
    from edge_monitor.training.examples import cut_examples
    from edge_monitor.training.learn import windows_by_state
    from edge_monitor.training.train import train

    device = choose_device(options.device)
    examples = cut_examples(recording, plan.machine)
    for component, counts in windows_by_state(examples, plan.machine).items():
        if absent := " or ".join(state for state, count in counts.items() if not count):
            _warn(f"the model cannot learn {component} as {absent}: there is no example")
    with progress_bar(f"Training on {device.type}", plan.epochs) as step:
        bundle = train(examples, plan, options.seed, device, step, options.note)
    _write(bundle, plan.machine, options.out)
    if not options.no_score:
        with progress_bar("Training again, to score", plan.epochs) as step:
            score = _score(lambda: held_out_score(recording, plan, options.seed, device, step))
        print(score)


def _write(bundle: "Bundle", machine: "Machine", out: Path) -> None:
    from edge_monitor.config.bundle import write_bundle
    from edge_monitor.training.summary import describe_findings

    manifest = bundle.manifest
    tags = manifest.modes[0].tags if manifest.modes else {}
    for warning in manifest.training.get("warnings", []):
        _warn(warning)
    for sensor in machine.sensors:
        models = bundle.by_mode or [bundle]
        if sensor not in tags and any(sensor not in m.manifest.machine.sensors for m in models):
            _warn(f"the model does without {sensor}, of which the recording has too few samples")
    if bundle.needs_marks:
        _warn("no sensor shows reliably where a cycle starts; this model needs exact marks")
    write_bundle(bundle, out)
    for line in describe_findings(bundle):
        print(line)
    size = out.stat().st_size / 1e6
    print(f"Wrote {out}: {bundle.name}, {manifest.architecture}, {size:.1f} MB", flush=True)


def _score(work_out: Callable[[], str]) -> str:
    """The bundle has been written, so a recording too short to score is no failure."""
    try:
        return work_out()
    except UserError as error:
        return f"There is no held-out score: {error}"


def _draft_if_absent(options: Namespace) -> None:
    path = Path(options.machine)
    if path.suffix == ".toml" and not path.exists():
        from edge_monitor.recordings.draft import draft_machine

        arguments.check_writable(path)
        draft = draft_machine(options.recording, path.stem, reading.how_to_read(options))
        path.write_text(draft.text, "utf-8")
        # A model with the wrong healthy state would alert on a sound machine.
        if draft.is_healthy_guessed:
            raise UserError(
                f"drafted {path}; put each component's healthy state first, and run this again"
            )
        print(
            f"Drafted {path}. Training goes on with it; correct it, and then train again.",
            flush=True,
        )


def _warn(warning: str) -> None:
    print(f"warning: {warning}", file=sys.stderr)
