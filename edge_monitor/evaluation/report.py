"""An evaluation as a table of text, and as one HTML page that needs no other file."""

from html import escape
from typing import Any, NamedTuple

from edge_monitor.config.machine import Machine
from edge_monitor.evaluation import charts
from edge_monitor.evaluation.insight import Insight

MATRICES_PER_ROW = 2
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 66rem; margin: 2rem auto;
       padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .9rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
svg { width: 100%; height: auto }
"""


class Section(NamedTuple):
    title: str
    caption: str
    html: str


def accuracy_rows(result: dict[str, Any]) -> list[list[str]]:
    """A header, and a row for each method. `result` is what evaluation.json holds."""
    first_method, *_ = result["accuracy"].values()
    rows = [["% right", *first_method["components"], "mean", "spread"]]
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
    if result["simulated"]:
        text += " The data is simulated."
    return text


def html_report(result: dict[str, Any], machine: Machine, insight: Insight | None) -> str:
    header, *rows = accuracy_rows(result)
    table = _cells("th", header) + "".join(_cells("td", row) for row in rows)
    sections = [Section("Accuracy", footnote(result), f"<table>{table}</table>")]
    if "confusion" in result:  # An ablation scores bare networks, and has only the table.
        sections += _about_the_model(result)
    if insight and insight.maps:
        sections += _inside_the_network(insight, machine)
    title = escape(f"{machine.name} on {result['recording']}")
    body = "".join(
        f"<h2>{section.title}</h2><p>{escape(section.caption)}</p>{section.html}"
        for section in sections
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{STYLE}</style><h1>{title}</h1>{body}</html>"
    )


def _about_the_model(result: dict[str, Any]) -> list[Section]:
    matrices = list(result["confusion"].items())
    confusion = "".join(
        charts.confusion(dict(matrices[first : first + MATRICES_PER_ROW]))
        for first in range(0, len(matrices), MATRICES_PER_ROW)
    )
    error = result["calibration"]["expected_error"]
    sections = [
        Section("Confusion", "Rows are labels, and columns verdicts.", confusion),
        Section(
            "Calibration",
            f"On the line, a confidence is a probability. The mean error is {error:.2%}. "
            "Each number counts the verdicts in its bin.",
            charts.calibration(result["calibration"]["bins"]),
        ),
    ]
    if result["losses"]:
        caption = "No checkpoint is picked: the last epoch is kept."
        sections.append(Section("Training curves", caption, charts.curves(result["losses"])))
    return sections


def _inside_the_network(insight: Insight, machine: Machine) -> list[Section]:
    maps = "".join(charts.embedding(insight, machine, name) for name in machine.components)
    return [
        Section("Features (t-SNE)", "The scored windows of the first model.", maps),
        Section("Attention weights", "The mean over the same windows.", charts.attention(insight)),
    ]


def _cells(tag: str, row: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
