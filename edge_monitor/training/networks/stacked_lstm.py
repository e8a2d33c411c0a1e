"""The four-layer stacked LSTM."""

from torch import Tensor, nn

from edge_monitor.training.networks.sequence import Channels
from edge_monitor.training.networks.shape import Shape

LAYERS = 4
HIDDEN = 64
MAX_FRAMES = 60  # an LSTM learns poorly and slowly over 600 steps, so it reads ten at a time


def stacked_lstm(features: int) -> nn.LSTM:
    """Gates start half shut by default, which would fade the input away over four layers."""
    lstm = nn.LSTM(features, HIDDEN, LAYERS, batch_first=True)
    for name, bias in lstm.named_parameters():
        if name.startswith("bias_ih"):
            entry, _, _, leave = bias.detach().chunk(4)
            entry.fill_(1)
            leave.fill_(1)
    return lstm


class StackedLstm(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.channels = Channels(shape)
        self.frame = max(1, self.channels.steps // MAX_FRAMES)
        self.lstm = stacked_lstm(self.channels.count * self.frame)
        self.classify = nn.Linear(HIDDEN, sum(shape.states))

    def forward(self, x: Tensor) -> Tensor:
        frames = self.channels(x).unfold(2, self.frame, self.frame).transpose(1, 2).flatten(2)
        states, _ = self.lstm(frames)
        logits: Tensor = self.classify(states.mean(1))
        return logits
