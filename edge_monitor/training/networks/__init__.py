"""The architectures that `train` can fit. The daemon loads only their TorchScript exports."""

from collections.abc import Callable

from torch import nn

from edge_monitor.training.networks.cnn_lstm_attention import CnnLstmAttention
from edge_monitor.training.networks.ffcnn import Ffcnn
from edge_monitor.training.networks.ma_ms1dcnn import MaMs1dcnn
from edge_monitor.training.networks.shape import Shape
from edge_monitor.training.networks.stacked_lstm import StackedLstm

ARCHITECTURES: dict[str, Callable[[Shape], nn.Module]] = {
    "ma-ms1dcnn": MaMs1dcnn,
    "cnn-lstm-attention": CnnLstmAttention,
    "1dffcnn": Ffcnn,
    "stacked-lstm": StackedLstm,
}
