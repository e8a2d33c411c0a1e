"""What each page is made of. A part is drawn again only when what it shows has changed."""

from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from edge_monitor.base.errors import Failure
from edge_monitor.config.settings import Config
from edge_monitor.protocol.messages import SEVERITIES, SIGNS, Alert, Severity, format_time
from edge_monitor.store.history import read_history
from edge_monitor.views.fleet import AssetState
from edge_monitor.views.web.background import in_background
from edge_monitor.views.web.charts import signal_charts, state_strips
from edge_monitor.views.web.daemon_view import DaemonView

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
    """A piece of a page, which the browser replaces whole."""

    name: str
    version: int  # The fleet's state had this version when the part last changed.
    macro: str  # It is in parts.html.
    values: Callable[[], tuple[object, ...]]  # This gives the macro's arguments.
    reads_disk: bool = False

    async def draw(self) -> Markup:
        values = await in_background(self.values) if self.reads_disk else self.values()
        html: Markup = getattr(_templates.get_template("parts.html").module, self.macro)(*values)
        return html


class View(NamedTuple):
    kind: str
    title: str
    parts: Callable[[], list[Part]]


class Pages:
    def __init__(self, daemon: DaemonView, config: Config) -> None:
        self._daemon = daemon
        self._fleet = daemon.fleet
        self._config = config
        self._window_shown: dict[str, str] = {}  # This has a window's name for each asset.

    def fleet(self) -> View:
        def parts() -> list[Part]:
            assets = self._fleet.worst_first()
            tally = Part("tally", self._fleet.version, "tally", lambda: _tally(assets))
            return [self._problems(), tally, *map(_row, assets)]

        return View("fleet", "Fleet", parts)

    def alerts(self) -> View:
        def parts() -> list[Part]:
            assets = self._fleet.worst_first()
            active = Part("active", self._fleet.alerts_version, "active", lambda: _current(assets))
            return [self._problems(), active, self._past_events(None)]

        return View("alerts", "Alerts", parts)

    def asset(self, name: str) -> View:
        # A window that is idle or only recorded sends no message, and yet has signals to show.
        window = self._daemon.latest_window(name)
        if window and self._window_shown.get(name) != window.name:
            self._window_shown[name] = window.name
            self._fleet.touch(name)

        def parts() -> list[Part]:
            asset = self._fleet.assets[name]
            model = self._daemon.models[name]

            def head() -> tuple[object, ...]:
                alerts, _ = _current([asset])
                return asset, alerts

            def signals() -> tuple[object, ...]:
                return window, signal_charts(asset, window, model.bundle)

            return [
                self._problems(),
                Part("head", asset.version, "head", head),
                Part("states", asset.version, "states", lambda: state_strips(asset)),
                Part("signals", asset.version, "signals", signals),
                self._past_events(name),
                Part("model", self._fleet.alerts_version, "model", lambda: (model,)),
            ]

        return View("asset", name, parts)

    def _problems(self) -> Part:
        status = self._fleet.daemons[self._config.name]
        return Part("problems", self._fleet.version, "problems", lambda: (status,))

    def _past_events(self, asset: str | None) -> Part:
        def newest_first() -> tuple[list[Alert], str]:
            """The text says why they cannot be read, if so."""
            try:
                return read_history(Path(self._config.state_dir), asset, MAX_EVENTS)[::-1], ""
            except Failure as error:
                return [], str(error)

        return Part("past", self._fleet.alerts_version, "past", newest_first, reads_disk=True)


def _row(asset: AssetState) -> Part:
    return Part(f"asset {asset.name}", asset.version, "row", lambda: (asset,))


def _tally(assets: list[AssetState]) -> tuple[int, list[tuple[Severity, int]], int, bool]:
    counts = Counter(asset.worst.severity for asset in assets if asset.worst)
    by_severity = [
        (severity, counts[severity]) for severity in reversed(SEVERITIES) if counts[severity]
    ]
    unjudged = sum(not (asset.worst or asset.judged) for asset in assets)
    return len(assets), by_severity, unjudged, all(asset.all_well for asset in assets)


def _current(assets: list[AssetState]) -> tuple[list[Alert], int]:
    """Give the alerts that are active or shelved, worst first, and how many more there are."""
    urgencies = [
        (component.urgency, asset.alerts[component.name])
        for asset in assets
        for component in asset.components
        if component.alert or component.shelved
    ]
    urgencies.sort(key=itemgetter(0), reverse=True)
    return [alert for _, alert in urgencies[:MAX_CARDS]], len(urgencies) - MAX_CARDS
