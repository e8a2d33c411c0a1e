"""From windows to diagnoses."""
