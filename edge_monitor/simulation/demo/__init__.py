"""A broker, the daemon and simulated machines, all on this computer."""
