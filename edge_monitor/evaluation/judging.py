"""Has a model judge the windows of a recording, each cut where its mark or its hop says."""

from collections.abc import Iterator, Sequence
from itertools import islice

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import UNKNOWN, Machine
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import BATCH, Model
from edge_monitor.protocol.messages import Verdict
from edge_monitor.training.by_mode import windows_of
from edge_monitor.training.examples import Examples
from edge_monitor.windows.window import Window

NO_STATE = -1
NOT_CUT = Judgement("no_cycle", {}, [], {})  # The signals overruled this cycle's mark.


def judge_examples(model: Model, examples: Examples) -> list[Judgement]:
    judgements = [NOT_CUT] * len(examples)
    for numbers, windows in window_batches(model, examples):
        for number, judgement in zip(numbers, model.judge(windows), strict=True):
            judgements[number] = judgement
    return judgements


def window_batches(
    model: Model, examples: Examples
) -> Iterator[tuple[Sequence[int], Sequence[Window]]]:
    """Each batch has the examples' numbers, and their windows."""
    for each in model.manifest.inputs:
        if examples.points(each.sensor) < each.points:
            raise UserError(f"the recording has {each.sensor} at a lower rate than the model needs")
    numbered = windows_of(examples, model.bundle)
    while batch := list(islice(numbered, BATCH)):
        yield [number for number, _ in batch], [window for _, window in batch]


def state_numbers(machine: Machine, verdicts: dict[str, Verdict]) -> list[int]:
    """Each component's state, numbered as its labels are."""
    numbers = []
    for name, component in machine.components.items():
        state = verdicts[name].state if name in verdicts else UNKNOWN
        names = [each.name for each in component.states]
        numbers.append(NO_STATE if state == UNKNOWN else names.index(state))
    return numbers
