"""What the daemon keeps in files."""
