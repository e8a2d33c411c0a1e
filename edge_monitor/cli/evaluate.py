"""Cross-validate on a labelled recording, or score a bundle on it, and write a report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge_monitor.base.columns import format_columns
from edge_monitor.base.errors import UserError
from edge_monitor.cli import arguments, reading

DEFAULT_SPLIT = "runs"
DEFAULT_FOLDS = 5


def configure(parser: ArgumentParser) -> None:
    reading.add_recording(parser)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--machine", help="cross-validate: a built-in machine, or a TOML file")
    subject.add_argument("--model", help="score this bundle, or built-in model, as it is")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("evaluation"),
        metavar="FOLDER",
        help="for report.html, evaluation.json and each fold's bundle (default: evaluation)",
    )
    parser.add_argument(
        "--split",
        default=DEFAULT_SPLIT,
        metavar="runs|random|COMPONENT",
        help="hold out whole runs (default), a random 20%% of cycles, or each state of a component",
    )
    parser.add_argument(
        "--folds",
        type=arguments.whole(1, 100),
        default=DEFAULT_FOLDS,
        metavar="N",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--ablation", action="store_true", help="compare MA-MS1DCNN's arrangements of attention"
    )
    arguments.add_training(parser)


def run(options: Namespace) -> None:
    from edge_monitor.config.bundle import ANOMALY, read_bundle

    _check_options(options)
    bundle = read_bundle(options.model) if options.model else None
    machine = bundle.manifest.machine if bundle else arguments.machine_to_train(options)
    recording = reading.read(options, bundle or machine)
    if bundle and bundle.manifest.kind == "anomaly":
        from edge_monitor.evaluation.alarms import describe_alarms

        print(describe_alarms(bundle, recording))
        return
    if options.arch == ANOMALY or not (bundle or (recording.require_labels() > 0).any()):
        raise UserError("an anomaly model is not cross-validated; `train` one, and use --model")
    recording.require_labels()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot create {options.out}: {error.strerror}") from None
    arguments.check_writable(options.out / "report.html")

    from edge_monitor.cli.progress import progress_bar
    from edge_monitor.evaluation.folds import describe_split, make_folds
    from edge_monitor.evaluation.report import accuracy_rows, footnote
    from edge_monitor.evaluation.study import Study
    from edge_monitor.inference.torchscript import choose_device
    from edge_monitor.training.networks.attention import ARRANGEMENTS
    from edge_monitor.training.plan import Plan

    study = Study(recording, machine, choose_device(options.device), options.out)
    if bundle:
        study.add_bundle(bundle.name, bundle)
        protocol = f"scored by {bundle.name}, which proves nothing if it was trained on them"
    else:
        architecture = "ma-ms1dcnn" if options.ablation else options.arch
        plan = Plan.make(machine, architecture, options.epochs, options.recipe == "paper")
        folds = make_folds(options.split, options.folds, options.seed, recording, machine)
        epochs = len(ARRANGEMENTS) * plan.recipes[0].epochs if options.ablation else plan.epochs
        with progress_bar("Cross-validating", len(folds) * epochs) as step:
            for fold in folds:
                study.add_fold(fold, plan, options.ablation, step)
        what = describe_split(options.split, options.folds, recording)
        protocol = f"{what}; folds: {len(folds)}, first seed: {options.seed}"
    scored = [name for name in machine.components if bundle or name != options.split]
    result = study.write(options.recording.name, protocol, scored)
    print(format_columns(accuracy_rows(result)), footnote(result), sep="\n")
    print(f"Wrote {options.out / 'report.html'}")


def _check_options(options: Namespace) -> None:
    chooses_network = options.arch or options.recipe == "paper"
    if options.ablation and (options.model or chooses_network):
        raise UserError(
            "--ablation trains MA-MS1DCNNs; use it without --model, --arch and --recipe"
        )
    chooses_split = options.split != DEFAULT_SPLIT or options.folds != DEFAULT_FOLDS
    if options.model and (chooses_network or chooses_split or options.window or options.epochs):
        raise UserError("--model scores a bundle as it is; leave out the options that train")
