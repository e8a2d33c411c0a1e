#!/usr/bin/env python3
"""The same command as `edge-monitor replay`."""

import sys

from edge_monitor.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["replay", *sys.argv[1:]]))
