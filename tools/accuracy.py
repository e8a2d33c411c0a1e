#!/usr/bin/env python3
"""Measure how often the models and the alerts are right. docs/accuracy.md has the results."""

import argparse

from lab.studies import (
    aircraft_alerts,
    aircraft_networks,
    holdout,
    press,
    robustness,
    screws,
    varied_rig,
)

STUDIES = {
    "robustness": robustness,
    "holdout": holdout,
    "varied-rig": varied_rig,
    "screws": screws,
    "press": press,
    "aircraft-networks": aircraft_networks,
    "aircraft-alerts": aircraft_alerts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    studies = parser.add_subparsers(title="studies", metavar="STUDY", required=True)
    for name, module in STUDIES.items():
        summary = (module.__doc__ or "").partition("\n")[0].replace("%", "%%")
        study = studies.add_parser(name, help=summary, description=module.__doc__)
        study.set_defaults(run=module.run)
        module.configure(study)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
