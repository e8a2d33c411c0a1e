"""What each page is made of. A part is drawn again only when what it shows has changed."""

import asyncio
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from edge_monitor.base.errors import Failure
from edge_monitor.daemon.pipeline import Pipeline
from edge_monitor.protocol.messages import SEVERITIES, SIGNS, Alert, Severity, format_time
from edge_monitor.store.history import read_history
from edge_monitor.views.fleet import AssetState
from edge_monitor.views.web.charts import signal_charts, state_strips

MAX_CARDS = 200
MAX_EVENTS = 100

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.globals["SIGNS"] = SIGNS
_templates.filters["as_time"] = format_time
_templates.filters["words"] = lambda name: name.replace("_", " ")


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


class Part(NamedTuple):
    name: str
    version: int
    macro: str  # in parts.html
    values: Callable[[], tuple[object, ...]]
    slow: bool = False  # its values are read from disk

    async def draw(self) -> Markup:
        values = await asyncio.to_thread(self.values) if self.slow else self.values()
        html: Markup = getattr(_templates.get_template("parts.html").module, self.macro)(*values)
        return html


class View(NamedTuple):
    kind: str
    title: str
    parts: Callable[[], list[Part]]


class Pages:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._picture = pipeline, pipeline.picture
        self._shown: dict[str, str] = {}

    def fleet(self) -> View:
        def parts() -> list[Part]:
            assets = self._picture.worst_first()
            rows = [Part(f"asset {a.name}", a.version, "row", lambda a=a: (a,)) for a in assets]  # type: ignore[misc]
            tally = Part("tally", self._picture.version, "tally", lambda: _tally(assets))
            return [self._problems(), tally, *rows]

        return View("fleet", "Fleet", parts)

    def alerts(self) -> View:
        def parts() -> list[Part]:
            version, assets = self._picture.alerts_version, self._picture.worst_first()
            return [
                self._problems(),
                Part("active", version, "active", lambda: _current(assets)),
                Part("past", version, "past", lambda: self._history(None), slow=True),
            ]

        return View("alerts", "Alerts", parts)

    def asset(self, name: str) -> View:
        # A window that is idle or only recorded sends no message, and yet has signals to show.
        window = self._pipeline.recorder.latest(name)
        if window and self._shown.get(name) != window.name:
            self._shown[name] = window.name
            self._picture.touch(name)

        def parts() -> list[Part]:
            asset, model = self._picture.assets[name], self._pipeline.models[name]
            alerts_version = self._picture.alerts_version
            return [
                self._problems(),
                Part("head", asset.version, "head", lambda: (asset, _current([asset])[0])),
                Part("states", asset.version, "states", lambda: state_strips(asset)),
                Part(
                    "signals",
                    asset.version,
                    "signals",
                    lambda: (window, signal_charts(asset, window, model.bundle)),
                ),
                Part("past", alerts_version, "past", lambda: self._history(name), slow=True),
                Part("model", alerts_version, "model", lambda: (model,)),
            ]

        return View("asset", name, parts)

    def _problems(self) -> Part:
        status = self._picture.daemons[self._pipeline.config.name]
        return Part("problems", self._picture.version, "problems", lambda: (status,))

    def _history(self, asset: str | None) -> tuple[list[Alert], str]:
        try:
            return read_history(Path(self._pipeline.config.state_dir), asset, MAX_EVENTS)[::-1], ""
        except Failure as error:
            return [], str(error)


def _tally(assets: list[AssetState]) -> tuple[int, list[tuple[Severity, int]], int, bool]:
    counts = Counter(worst.severity for asset in assets if (worst := asset.worst))
    unjudged = sum(not (asset.worst or asset.judged) for asset in assets)
    severities = [(s, counts[s]) for s in reversed(SEVERITIES) if counts[s]]
    return len(assets), severities, unjudged, all(asset.all_well for asset in assets)


def _current(assets: list[AssetState]) -> tuple[list[Alert], int]:
    """The alerts that are active or shelved, worst first, and how many more there are."""
    every = [(s, asset) for asset in assets for s in asset.standings if s.alert or s.shelved]
    every.sort(key=lambda pair: -pair[0].urgency)
    return [asset.alerts[s.name] for s, asset in every[:MAX_CARDS]], len(every) - MAX_CARDS
