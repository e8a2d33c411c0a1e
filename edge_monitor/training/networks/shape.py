"""The sizes of a network's input and output, which follow from the machine, and of its layers."""

from itertools import groupby
from typing import NamedTuple

from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine
from edge_monitor.inference.profile import state_counts


class Group(NamedTuple):
    """The sensors that share a rate."""

    sensors: int
    points: int  # Each sensor has this many in a window.
    hz: float

    @property
    def width(self) -> int:
        """The number of values that the group takes in a network's input."""
        return self.sensors * self.points


class Convolution(NamedTuple):
    channels: int
    size: int
    stride: int


class Shape(NamedTuple):
    """A network maps (batch, all groups end to end) to logits (batch, all states end to end)."""

    groups: list[Group]
    states: list[int]  # Each component has this many.

    @classmethod
    def of(cls, machine: Machine, inputs: list[Input]) -> "Shape":
        groups = []
        for points, members in groupby(inputs, key=lambda each: each.points):
            sensors = len(list(members))
            groups.append(Group(sensors, points, hz=points / machine.window.seconds))
        return cls(groups, state_counts(machine))
