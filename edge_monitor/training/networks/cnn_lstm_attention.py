"""CNN-LSTM-Attention: 1DFFCNN's features, the stacked LSTM, and three kinds of attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_monitor.training.networks.ffcnn import FusedFeatures
from edge_monitor.training.networks.shape import Shape
from edge_monitor.training.networks.stacked_lstm import HIDDEN, stacked_lstm

HEADS = 4


class Attention(nn.Module):
    """Multi-head attention of a sequence to a source, with a residual connection."""

    def __init__(self) -> None:
        super().__init__()
        self.heads = HEADS
        self.query = nn.Linear(HIDDEN, HIDDEN)
        self.key_value = nn.Linear(HIDDEN, 2 * HIDDEN)
        self.out = nn.Linear(HIDDEN, HIDDEN)
        self.norm = nn.LayerNorm(HIDDEN)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        """Both inputs and the result are (batch, step, feature)."""
        keys_and_values = self._split_heads(self.key_value(source), 2 * self.heads)
        key, value = keys_and_values.chunk(2, 1)
        query = self._split_heads(self.query(x), self.heads)
        found = functional.scaled_dot_product_attention(query, key, value)
        heads_joined = found.transpose(1, 2).flatten(2)
        result: Tensor = self.norm(x + self.out(heads_joined))
        return result

    def _split_heads(self, x: Tensor, heads: int) -> Tensor:
        """The result is (batch, head, step, feature)."""
        return x.reshape(x.size(0), x.size(1), heads, -1).transpose(1, 2)


class CnnLstmAttention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.features = FusedFeatures(shape)
        self.lstm = stacked_lstm(HIDDEN)
        self.self_attention = Attention()
        self.cross_attention = Attention()
        self.importance = nn.Linear(HIDDEN, 1)
        self.classify = nn.Sequential(
            nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, sum(shape.states))
        )

    def forward(self, x: Tensor) -> Tensor:
        local = self.features(x).transpose(1, 2)
        states, _ = self.lstm(local)
        states = self.self_attention(states, states)
        # Looking back at the local features recovers detail that the LSTM has blurred.
        states = self.cross_attention(states, local)
        step_weights = torch.softmax(self.importance(states), 1)
        summary = (step_weights * states).sum(1)
        logits: Tensor = self.classify(summary)
        return logits
