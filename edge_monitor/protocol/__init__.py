"""The messages that the daemon publishes and takes, and their topics."""
