"""The report's charts, each as SVG text."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from edge_monitor.config.machine import Machine
from edge_monitor.evaluation.insight import Insight

WIDTH = 11  # inches


def confusion(matrices: dict[str, Any]) -> str:
    figure, axes = _row(len(matrices), 3.4)
    for plot, (component, matrix) in zip(axes, matrices.items(), strict=True):
        counts, states = np.array(matrix["counts"]), matrix["states"]
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        plot.pcolormesh(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.2)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black" if count else "silver"
            plot.text(column + 0.5, row + 0.5, count, ha="center", va="center", color=colour)
        plot.set_xticks(np.arange(len(states)) + 0.5, states, rotation=40, ha="right")
        plot.set_yticks(np.arange(len(counts)) + 0.5, states[:-1])
        plot.set(title=component, aspect="equal", ylim=(len(counts), 0))
    return _svg(figure)


def curves(losses: dict[str, list[list[float]]]) -> str:
    figure, (plot,) = _row(1, 3)
    for number, (fold, networks) in enumerate(losses.items()):
        for i, loss in enumerate(networks):
            plot.plot(range(1, len(loss) + 1), loss, f"C{number}", label=None if i else fold, lw=1)
    plot.set(xlabel="epoch", ylabel="training loss", yscale="log")
    plot.legend(frameon=False, ncols=5)
    return _svg(figure)


def calibration(bins: list[dict[str, float]]) -> str:
    figure, (plot,) = _row(1, 3)
    plot.plot([0.5, 1], [0.5, 1], color="silver", lw=1)
    plot.plot([b["confidence"] for b in bins], [b["right"] for b in bins], "o")
    for b in bins:
        place = (b["confidence"], b["right"])
        plot.annotate(b["count"], place, (0, -13), textcoords="offset points", ha="center")
    plot.set(xlabel="confidence", ylabel="share right", ylim=(-0.1, 1.05))
    return _svg(figure)


def embedding(insight: Insight, machine: Machine, component: int) -> str:
    name, states = list(machine.components.items())[component]
    figure, axes = _row(len(insight.maps), 3)
    for plot, (stage, points) in zip(axes, insight.maps.items(), strict=True):
        for number, state in enumerate(states.states):
            chosen = insight.labels[:, component] == number
            plot.plot(*points[chosen].T, ".", ms=4, label=state.name)
        plot.set(title=f"{name}, {stage}", xticks=[], yticks=[])
    axes[-1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
    return _svg(figure)


def attention(insight: Insight) -> str:
    figure, axes = _row(len(insight.weights), 2.2)
    for plot, (block, weights) in zip(axes, insight.weights.items(), strict=True):
        plot.bar(range(len(weights)), weights)
        plot.set_title(block, fontsize="medium")
    return _svg(figure)


def _row(count: int, height: float) -> tuple[Figure, Any]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return "<svg" + text.getvalue().partition("<svg")[2]
