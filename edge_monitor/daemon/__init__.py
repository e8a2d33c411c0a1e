"""The running service: wiring and life cycle."""
