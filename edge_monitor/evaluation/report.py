"""An evaluation as a table of text, and as one HTML page that needs no other file."""

from html import escape
from typing import Any

from edge_monitor.config.machine import Machine
from edge_monitor.evaluation import charts
from edge_monitor.evaluation.insight import Insight

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 66rem; margin: 2rem auto;
       padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .9rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
svg { width: 100%; height: auto }
"""


def accuracy_rows(result: dict[str, Any]) -> list[list[str]]:
    rows = [["% right", *next(iter(result["accuracy"].values()))["components"], "mean", "spread"]]
    for method, scores in result["accuracy"].items():
        shares = [*scores["components"].values(), scores["mean"], scores["spread"]]
        rows.append([method, *(f"{100 * share:.2f}" for share in shares)])
    return rows


def footnote(result: dict[str, Any]) -> str:
    text = f"{result['windows']} windows, {result['protocol']}."
    if "wrong" in result:
        text += (
            f" Of the model's states, {result['wrong']:.2%} are wrong and {result['unknown']:.2%} "
            f"unknown; neither counts as right. {result['not_ok']:.2%} of windows are not ok."
        )
    return text + (" The data is simulated." if result["simulated"] else "")


def html_report(result: dict[str, Any], machine: Machine, insight: Insight | None) -> str:
    head, *rows = accuracy_rows(result)
    table = _cells("th", head) + "".join(_cells("td", row) for row in rows)
    sections = [("Accuracy", footnote(result), f"<table>{table}</table>")]
    if "confusion" in result:
        matrices = list(result["confusion"].items())
        error = result["calibration"]["expected_error"]
        sections += [
            (
                "Confusion",
                "Rows are labels, and columns verdicts.",
                "".join(
                    charts.confusion(dict(matrices[i : i + 2])) for i in range(0, len(matrices), 2)
                ),
            ),
            (
                "Calibration",
                f"On the line, a confidence is a probability. The mean error is {error:.2%}. "
                "Each number counts the verdicts in its bin.",
                charts.calibration(result["calibration"]["bins"]),
            ),
            (
                "Training curves",
                "No checkpoint is picked: the last epoch is kept.",
                charts.curves(result["losses"]),
            ),
        ]
    if insight and insight.maps:
        maps = (charts.embedding(insight, machine, c) for c in range(len(machine.components)))
        sections += [
            ("Features (t-SNE)", "The scored windows of the first model.", "".join(maps)),
            ("Attention weights", "The mean over the same windows.", charts.attention(insight)),
        ]
    title = escape(f"{machine.name} on {result['recording']}")
    body = "".join(f"<h2>{name}</h2><p>{escape(text)}</p>{part}" for name, text, part in sections)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{STYLE}</style><h1>{title}</h1>{body}</html>"
    )


def _cells(tag: str, row: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
