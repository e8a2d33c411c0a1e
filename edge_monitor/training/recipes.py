"""The settings that networks are trained with."""

from functools import partial
from typing import NamedTuple


class Recipe(NamedTuple):
    epochs: int
    batch: int = 32
    learning_rate: float = 5e-3
    # After so many epochs the rate falls to a tenth. With 0, it follows a one-cycle schedule.
    drop_every: int = 0
    weight_decay: float = 0.05
    label_smoothing: float = 0.02
    shifted: float = 0.25  # In this share of the windows, sensors are moved by part of a sample.
    incomplete: float = 0.3  # This share of the windows lose a sensor or a few.
    most_windows: int = 4096  # An epoch draws so many, since sliding windows overlap too much.


RECIPES = {
    "ma-ms1dcnn": Recipe(epochs=100),
    "cnn-lstm-attention": Recipe(epochs=20, learning_rate=3e-3),
    "1dffcnn": Recipe(epochs=20),
    "stacked-lstm": Recipe(epochs=20, learning_rate=3e-3),
}


def paper_recipe(component: str) -> Recipe:
    """Table 3 of the MA-MS1DCNN paper. A component that it does not have gets the pump's column."""
    plain = partial(Recipe, weight_decay=0, label_smoothing=0, shifted=0, incomplete=0)
    table = {
        "cooler": plain(epochs=125, batch=64, learning_rate=1e-3, drop_every=50),
        "valve": plain(epochs=125, batch=64, learning_rate=1e-3, drop_every=50),
        "pump": plain(epochs=125, batch=32, learning_rate=5e-4, drop_every=50),
        "accumulator": plain(epochs=200, batch=32, learning_rate=5e-4, drop_every=60),
    }
    return table.get(component, table["pump"])
