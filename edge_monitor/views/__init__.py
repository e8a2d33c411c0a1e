"""The state of the fleet, shown on the dashboard and in a terminal."""
