"""The settings that networks are trained with."""

from typing import NamedTuple


class Recipe(NamedTuple):
    epochs: int
    batch: int = 32
    learning_rate: float = 5e-3
    drop_every: int = 0  # epochs after which the rate falls to a tenth; 0 for a one-cycle schedule
    weight_decay: float = 0.05
    label_smoothing: float = 0.02
    shifted: float = 0.25  # the share of windows whose sensors are moved by part of a sample
    incomplete: float = 0.3  # the share that lose a sensor or a few
    most_windows: int = 4096  # drawn per epoch; sliding windows overlap too much to need all


RECIPES = {
    "ma-ms1dcnn": Recipe(epochs=100),
    "cnn-lstm-attention": Recipe(epochs=20, learning_rate=3e-3),
    "1dffcnn": Recipe(epochs=20),
    "stacked-lstm": Recipe(epochs=20, learning_rate=3e-3),
}


def paper_recipe(component: str) -> Recipe:
    """Table 3 of the MA-MS1DCNN paper. A component that it does not have gets the pump's column."""
    table = {
        "cooler": (125, 64, 1e-3, 50),
        "valve": (125, 64, 1e-3, 50),
        "pump": (125, 32, 5e-4, 50),
        "accumulator": (200, 32, 5e-4, 60),
    }
    settings = table.get(component, table["pump"])
    return Recipe(*settings, weight_decay=0, label_smoothing=0, shifted=0, incomplete=0)
