"""Whether an asset's data can be trusted, sensor by sensor, in the categories of NAMUR NE 107."""

from collections.abc import Sequence

from msgspec import structs

from edge_monitor.inference.judgement import Judgement
from edge_monitor.protocol.messages import Condition, Health, SensorHealth
from edge_monitor.windows.quality import NO_DATA, SensorProblem


def assess_health(
    asset: str, time: str, sensors: Sequence[str], judgement: Judgement, before: Health | None
) -> Health:
    by_name = {name: _health_of(judgement.problems.get(i)) for i, name in enumerate(sensors)}
    if judgement.finding == "idle" and before:
        # At rest only absence shows, so any other trouble stands until the machine works again.
        by_name |= {
            name: s for name, s in before.sensors.items() if s.reason not in ("", "missing")
        }
    conditions = {sensor.status for sensor in by_name.values()}
    status: Condition = "maintenance_required" if "maintenance_required" in conditions else "good"
    if judgement.finding in ("no_cycle", "too_few_sensors", "error"):
        status = "failure"
    elif judgement.finding == "unlike_training" or conditions & {"failure", "out_of_specification"}:
        status = "out_of_specification"
    return Health(asset, time, status, judgement.finding, by_name)


def silent_health(asset: str, time: str, sensors: Sequence[str]) -> Health:
    return Health(asset, time, "failure", "silent", dict.fromkeys(sensors, _health_of(NO_DATA)))


def is_news(health: Health, before: Health | None) -> bool:
    """Details such as the amount that is missing change too often to be worth a message each."""

    def gist(of: Health) -> object:
        return of.status, of.reason, [structs.astuple(s)[:2] for s in of.sensors.values()]

    return before is None or gist(health) != gist(before)


def _health_of(problem: SensorProblem | None) -> SensorHealth:
    return SensorHealth(problem.condition, *problem) if problem else SensorHealth("good")
