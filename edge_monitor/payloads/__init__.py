"""From a message's bytes to samples, in each format that gateways send."""
