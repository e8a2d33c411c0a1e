"""How well an anomaly model tells healthy windows from faulty ones."""

import numpy as np
from sklearn.metrics import roc_auc_score

from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import Bundle
from edge_monitor.evaluation.score import judge_examples
from edge_monitor.inference.anomaly import AnomalyModel
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.healthy import taken_as_healthy


def describe_alarms(bundle: Bundle, recording: Recording) -> str:
    machine = bundle.manifest.machine
    examples = cut_examples(taken_as_healthy(recording), machine, machine.window.period)
    if not len(examples):
        raise UserError("no whole window is left to score; use a longer recording")
    verdicts = [[*j.verdicts.values()] for j in judge_examples(AnomalyModel(bundle), examples)]
    scores = np.array([each[0].score if each else np.nan for each in verdicts], float)
    faulty, judged, lines = examples.labels[:, 0] > 0, np.isfinite(scores), []
    for name, chosen in (("healthy", ~faulty), ("faulty", faulty)):
        if count := chosen.sum():
            flagged, lost = (scores[chosen] > 1).sum(), (~judged[chosen]).sum()
            lines.append(
                f"{flagged} of {count} {name} windows are called anomalous ({flagged / count:.1%})"
                + (f", and {lost} get no verdict" if lost else "")
            )
    if len({*faulty[judged]}) == 2:
        lines.append(f"ROC area: {roc_auc_score(faulty[judged], scores[judged]):.4f}")
    return "\n".join(lines) + ("\nThe data is simulated." if recording.simulated else "")
