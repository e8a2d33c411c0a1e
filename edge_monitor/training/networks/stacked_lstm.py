"""The four-layer stacked LSTM."""

from torch import Tensor, nn

from edge_monitor.training.networks.sequence import Channels
from edge_monitor.training.networks.shape import Shape

LAYERS = 4
HIDDEN = 64
# An LSTM learns poorly and slowly over 600 steps, so it reads them in frames of ten.
MAX_FRAMES = 60


def stacked_lstm(features: int) -> nn.LSTM:
    """Gates start half shut by default, which would fade the input away over four layers."""
    lstm = nn.LSTM(features, HIDDEN, LAYERS, batch_first=True)
    for name, bias in lstm.named_parameters():
        if name.startswith("bias_ih"):
            input_gate, _forget_gate, _cell, output_gate = bias.detach().chunk(4)
            input_gate.fill_(1)
            output_gate.fill_(1)
    return lstm


class StackedLstm(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.channels = Channels(shape)
        self.steps_per_frame = max(1, self.channels.steps // MAX_FRAMES)
        self.lstm = stacked_lstm(self.channels.count * self.steps_per_frame)
        self.classify = nn.Linear(HIDDEN, sum(shape.states))

    def forward(self, x: Tensor) -> Tensor:
        by_sensor = self.channels(x).unfold(2, self.steps_per_frame, self.steps_per_frame)
        frames = by_sensor.transpose(1, 2).flatten(2)  # Each frame has all the sensors' steps.
        states, _ = self.lstm(frames)
        logits: Tensor = self.classify(states.mean(1))
        return logits
