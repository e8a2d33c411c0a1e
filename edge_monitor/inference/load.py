"""The right kind of model for a bundle."""

import torch

from edge_monitor.bundle import ANOMALY, Bundle
from edge_monitor.inference.anomaly import AnomalyModel
from edge_monitor.inference.classifier import Classifier
from edge_monitor.inference.model import Model


def open_model(bundle: Bundle, device: torch.device) -> Model:
    if not bundle.manifest.architecture:
        return Model(bundle)
    return (
        AnomalyModel(bundle)
        if bundle.manifest.architecture == ANOMALY
        else Classifier(bundle, device)
    )
