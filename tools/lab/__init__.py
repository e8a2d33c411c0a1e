"""Real brokers, daemons and traffic on loopback, for the tools and the tests."""
