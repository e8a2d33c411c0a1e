"""Whether an asset's data can be trusted, sensor by sensor, in the categories of NAMUR NE 107."""

from collections.abc import Sequence

from edge_monitor.inference.judgement import Finding, Judgement
from edge_monitor.protocol.messages import Condition, Health, SensorHealth
from edge_monitor.windows.quality import NO_DATA, SensorProblem

CONDITION_BY_FINDING: dict[Finding, Condition] = {
    "no_cycle": "failure",
    "two_sources": "failure",
    "too_few_sensors": "failure",
    "error": "failure",
    "changed_timing": "out_of_specification",
    "unknown_mode": "out_of_specification",
    "unlike_training": "out_of_specification",
}


def assess_health(
    asset: str, time: str, sensors: Sequence[str], judgement: Judgement, before: Health | None
) -> Health:
    by_name = {name: _health_of(judgement.problems.get(i)) for i, name in enumerate(sensors)}
    if judgement.finding == "idle" and before:
        # At rest only absence shows, so any other trouble stands until the machine works again.
        for name, sensor in before.sensors.items():
            if sensor.reason not in ("", "missing"):
                by_name[name] = sensor
    status = CONDITION_BY_FINDING.get(judgement.finding) or _condition_by_sensors(by_name)
    return Health(asset, time, status, judgement.finding, by_name)


def silent_health(asset: str, time: str, sensors: Sequence[str]) -> Health:
    return Health(asset, time, "failure", "silent", dict.fromkeys(sensors, _health_of(NO_DATA)))


def is_news(health: Health, before: Health | None) -> bool:
    """Details such as the amount that is missing change too often to be worth a message each."""
    return before is None or _gist(health) != _gist(before)


def _gist(health: Health) -> object:
    sensors = [(sensor.status, sensor.reason) for sensor in health.sensors.values()]
    return health.status, health.reason, sensors


def _condition_by_sensors(sensors: dict[str, SensorHealth]) -> Condition:
    """One failed sensor is no failure of the asset, which is still judged without it."""
    conditions = {sensor.status for sensor in sensors.values()}
    if conditions & {"failure", "out_of_specification"}:
        return "out_of_specification"
    return "maintenance_required" if "maintenance_required" in conditions else "good"


def _health_of(problem: SensorProblem | None) -> SensorHealth:
    if problem is None:
        return SensorHealth("good")
    return SensorHealth(problem.condition, problem.reason, problem.detail)
