"""What a network must know of a machine: the sizes of its input and of its output."""

from itertools import groupby
from typing import NamedTuple

from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine


class Group(NamedTuple):
    """The sensors that share a rate."""

    sensors: int
    points: int
    hz: float


class Shape(NamedTuple):
    """A network maps (batch, all groups end to end) to logits (batch, all states end to end)."""

    groups: list[Group]
    states: list[int]  # of each component

    @classmethod
    def of(cls, machine: Machine, inputs: list[Input]) -> "Shape":
        groups = [
            Group(len(list(members)), points, points / machine.window.seconds)
            for points, members in groupby(each.points for each in inputs)
        ]
        return cls(groups, [len(component.states) for component in machine.components.values()])
