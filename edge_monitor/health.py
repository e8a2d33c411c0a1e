"""Whether an asset's data can be trusted, sensor by sensor, in the categories of NAMUR NE 107."""

from collections.abc import Sequence

from msgspec import structs

from edge_monitor.inference.model import Judgement
from edge_monitor.messages import Condition, Health, SensorHealth

GOOD = SensorHealth("good")


def assess_health(asset: str, time: str, sensors: Sequence[str], judgement: Judgement) -> Health:
    finding, problems = judgement.finding, judgement.problems
    status: Condition = "maintenance_required" if problems else "good"
    if finding in ("no_cycle", "too_few_sensors"):
        status = "failure"
    elif finding == "unlike_training" or not all(problem.mended for problem in problems.values()):
        status = "out_of_specification"
    found = {i: SensorHealth(p.condition, p.reason, p.detail) for i, p in problems.items()}
    return Health(
        asset, time, status, finding, {s: found.get(i, GOOD) for i, s in enumerate(sensors)}
    )


def silent_health(asset: str, time: str, sensors: Sequence[str]) -> Health:
    missing = SensorHealth("failure", "missing", "no data")
    return Health(asset, time, "failure", "silent", dict.fromkeys(sensors, missing))


def is_news(health: Health, before: Health | None) -> bool:
    """Details such as the amount that is missing change too often to be worth a message each."""

    def gist(of: Health) -> object:
        return of.status, of.reason, [structs.astuple(s)[:2] for s in of.sensors.values()]

    return before is None or gist(health) != gist(before)
