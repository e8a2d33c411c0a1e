"""Has a model judge the windows of a recording, each cut exactly where it starts."""

from collections.abc import Iterator

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import UNKNOWN, Machine
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import Model
from edge_monitor.protocol.messages import Verdict
from edge_monitor.training.examples import Examples
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.window import Window

NO_STATE = -1


def judge_examples(model: Model, examples: Examples) -> list[Judgement]:
    span = Span(0, examples.seconds)
    judgements = []
    for batch in stream_batches(model, examples):
        judgements += model.judge([Window(span, 0, streams) for streams in batch])
    return judgements


def stream_batches(model: Model, examples: Examples) -> Iterator[list[list[Stream]]]:
    inputs = model.manifest.inputs
    for each in inputs:
        if examples.points(each.sensor) < each.points:
            raise UserError(f"the recording has {each.sensor} at a lower rate than the model needs")
    for chosen in examples.batches():
        windows = examples.windows(inputs, chosen)
        yield [[Stream(samples) for samples in window] for window in windows]


def state_numbers(machine: Machine, verdicts: dict[str, Verdict]) -> list[int]:
    """Each component's state, numbered as its labels are."""
    numbers = []
    for name, component in machine.components.items():
        state = verdicts[name].state if name in verdicts else UNKNOWN
        names = [each.name for each in component.states]
        numbers.append(NO_STATE if state == UNKNOWN else names.index(state))
    return numbers
