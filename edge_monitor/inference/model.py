"""A bundle that is ready to judge windows, with the detector that its kind calls for."""

from collections.abc import Sequence
from pkgutil import resolve_name

from edge_monitor.config.bundle import Bundle, ModelKind
from edge_monitor.config.settings import Device
from edge_monitor.inference.by_mode import ByMode
from edge_monitor.inference.detector import Detector
from edge_monitor.inference.judgement import Judgement
from edge_monitor.protocol.messages import Diagnosis, format_time, make_id
from edge_monitor.windows.warm_up import warm_up
from edge_monitor.windows.window import Window

BATCH = 64  # A detector is given this many windows at most.

# Each is imported when it is first needed, so that only a network brings in torch.
DETECTORS: dict[ModelKind, str] = {
    "classifier": "edge_monitor.inference.classifier:Classifier",
    "anomaly": "edge_monitor.inference.anomaly:AnomalyDetector",
    "untrained": "edge_monitor.inference.untrained:Untrained",
}


def open_model(bundle: Bundle, device: Device = "cpu") -> "Model":
    detector_class: type[Detector] = resolve_name(DETECTORS[bundle.manifest.kind])
    if not bundle.by_mode:
        return Model(bundle, detector_class(bundle, device), device)
    detectors = [detector_class(each, device) for each in bundle.by_mode]
    return Model(bundle, ByMode(bundle, detectors), device)


class Model:
    def __init__(self, bundle: Bundle, detector: Detector, wanted_device: Device) -> None:
        self.name = bundle.name
        self.manifest = bundle.manifest
        self.sensors = [each.sensor for each in self.manifest.inputs]
        self.wanted_device = wanted_device
        self.detector = detector
        self.machine = detector.machine
        # Intake and the dashboard get the bundle without the parts that only a detector reads.
        small = {
            key: array for key, array in bundle.learnt.items() if not key.startswith("profile/")
        }
        self.bundle = Bundle(self.manifest, b"", b"", small)

    @property
    def device(self) -> str:
        return self.detector.device

    @property
    def problems(self) -> list[str]:
        return self.detector.problems

    def warm_up(self) -> None:
        """The first calls compile kernels and allocate; no real window should wait for that."""
        self.detector.rehearse(warm_up(self.bundle))

    def judge(self, windows: Sequence[Window]) -> list[Judgement]:
        judgements = []
        for first in range(0, len(windows), BATCH):
            judgements += self.detector.judge(windows[first : first + BATCH])
        return judgements

    def diagnosis(self, asset: str, window: Window, judgement: Judgement) -> Diagnosis:
        start = format_time(window.span.start)
        return Diagnosis(
            id=make_id(asset, window.timeline, start),
            asset=asset,
            model=self.name,
            start=start,
            end=format_time(window.span.end),
            status=judgement.status,
            reasons=judgement.reasons,
            components=judgement.verdicts,
            mode=judgement.mode,
        )
