"""What Edge Monitor is measured against."""
