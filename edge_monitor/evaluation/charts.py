"""The report's charts, each as SVG text."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from edge_monitor.config.machine import Machine
from edge_monitor.evaluation.insight import Insight

WIDTH_INCHES = 11
CELL_CENTRE = 0.5
NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def confusion(matrices: dict[str, Any]) -> str:
    """A matrix has a row per true state. Its columns are the same states, and then `unknown`."""
    figure, plots = _row_of_plots(len(matrices), height_inches=3.4)
    for plot, (component, matrix) in zip(plots, matrices.items(), strict=True):
        counts = np.array(matrix["counts"])
        states = matrix["states"]
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        # The square root makes a few errors visible.
        plot.pcolormesh(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.2)
        for (row, column), count in np.ndenumerate(counts):
            place = (column + CELL_CENTRE, row + CELL_CENTRE)
            colour = _text_colour(shares[row, column])
            plot.text(*place, count, ha="center", va="center", color=colour)
        plot.set_xticks(np.arange(len(states)) + CELL_CENTRE, states, rotation=40, ha="right")
        plot.set_yticks(np.arange(len(counts)) + CELL_CENTRE, states[:-1])
        plot.set(title=component, aspect="equal", ylim=(len(counts), 0))
    return _svg(figure)


def _text_colour(share: float) -> str:
    if share == 0:
        return "silver"
    return "white" if share > 0.5 else "black"


def curves(losses: dict[str, list[list[float]]]) -> str:
    """Each fold has a loss per network and epoch. A fold's networks share a colour and a label."""
    figure, (plot,) = _row_of_plots(1, height_inches=3)
    for fold_number, (fold, networks) in enumerate(losses.items()):
        for network_number, loss in enumerate(networks):
            epochs = range(1, len(loss) + 1)
            label = fold if network_number == 0 else None
            plot.plot(epochs, loss, color=f"C{fold_number}", label=label, linewidth=1)
    plot.set(xlabel="epoch", ylabel="training loss", yscale="log")
    plot.legend(frameon=False, ncols=5)
    return _svg(figure)


def calibration(bins: list[dict[str, float]]) -> str:
    figure, (plot,) = _row_of_plots(1, height_inches=3)
    plot.plot([0.5, 1], [0.5, 1], color="silver", linewidth=1)
    plot.plot([each["confidence"] for each in bins], [each["right"] for each in bins], "o")
    for each in bins:
        place = (each["confidence"], each["right"])
        plot.annotate(each["count"], place, (0, -13), textcoords="offset points", ha="center")
    plot.set(xlabel="confidence", ylabel="share right", ylim=(-0.1, 1.05))
    return _svg(figure)


def embedding(insight: Insight, machine: Machine, component: str) -> str:
    labels = insight.labels[:, list(machine.components).index(component)]
    figure, plots = _row_of_plots(len(insight.maps), height_inches=3)
    for plot, (stage, points) in zip(plots, insight.maps.items(), strict=True):
        for label, state in enumerate(machine.components[component].states):
            x, y = points[labels == label].T
            plot.plot(x, y, ".", markersize=4, label=state.name)
        plot.set(title=f"{component}, {stage}", xticks=[], yticks=[])
    plots[-1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
    return _svg(figure)


def attention(insight: Insight) -> str:
    figure, plots = _row_of_plots(len(insight.weights), height_inches=2.2)
    for plot, (block, weights) in zip(plots, insight.weights.items(), strict=True):
        plot.bar(range(len(weights)), weights)
        plot.set_title(block, fontsize="medium")
    return _svg(figure)


def _row_of_plots(count: int, height_inches: float) -> tuple[Figure, Any]:
    figure = Figure((WIDTH_INCHES, height_inches), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _svg(figure: Figure) -> str:
    """It has no XML prologue, so that it can stand within a page."""
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format="svg", metadata=NO_METADATA)
    text = file.getvalue()
    return text[text.index("<svg") :]
