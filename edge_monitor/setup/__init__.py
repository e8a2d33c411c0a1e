"""`check --live`: what the broker carries, set against what the models need."""
