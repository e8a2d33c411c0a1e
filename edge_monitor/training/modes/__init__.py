"""Learning the modes of a machine, and the patterns and phases of their cycles."""
