"""What is to be trained: the architecture, and the recipe of each network."""

import math
from typing import NamedTuple

from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.bundle import ANOMALY
from edge_monitor.config.machine import Machine
from edge_monitor.training.recipes import RECIPES, Recipe, paper_recipe

TWIN_SHARE = 0.25  # The twin is trained for this share of the epochs.


class Plan(NamedTuple):
    machine: Machine
    architecture: str
    recipes: list[Recipe]  # There is one for all components or, as in the paper, one for each.
    as_paper: bool

    @classmethod
    def make(
        cls,
        machine: Machine,
        architecture: str | None = None,
        epochs: int | None = None,
        as_paper: bool = False,
    ) -> "Plan":
        sliding = machine.window.hop and not as_paper
        name = architecture or ("cnn-lstm-attention" if sliding else "ma-ms1dcnn")
        known = [*RECIPES, ANOMALY]
        if name not in known:
            raise UserError(f"no architecture {name!r}; {suggest(name, known)}")
        if as_paper and name != "ma-ms1dcnn":
            raise UserError("--recipe paper is that of ma-ms1dcnn; leave out --arch")
        if name == ANOMALY:
            recipes = []
        elif as_paper:
            recipes = [paper_recipe(component) for component in machine.components]
        else:
            recipes = [RECIPES[name]]
        if epochs:
            recipes = [recipe._replace(epochs=epochs) for recipe in recipes]
        return cls(machine, name, recipes, as_paper)

    @property
    def twin_epochs(self) -> int:
        """The twin is a short-lived second network, from which some runs are held back."""
        if self.as_paper or not self.recipes:
            return 0
        return math.ceil(TWIN_SHARE * self.recipes[0].epochs)

    @property
    def epochs(self) -> int:
        return self.twin_epochs + sum(recipe.epochs for recipe in self.recipes)
