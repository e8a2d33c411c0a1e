"""The files that users write or hand over: monitor.toml, machine descriptions and bundles."""
