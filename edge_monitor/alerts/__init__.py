"""When verdicts become alerts, and what people do about them. No I/O and no clock."""
