#!/usr/bin/env python3
"""Time the daemon and its peers on the same simulated traffic. Run it on an idle machine."""

import argparse
from collections.abc import Callable, Iterator

from lab.speed import commands, dashboard, formats, streams, writes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", help="default: all. An unknown name lists them")
    parser.add_argument("--repeats", type=int, default=3, help="of which the median is given")
    parser.add_argument("--assets", type=int, help="for `fleet` (1000) and `aircraft` (200)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for `inference`")
    options = parser.parse_args()

    def inference() -> Iterator[str]:
        from lab.speed.inference import inference  # This needs the extra `bench`.

        return inference(options.device)

    parts: dict[str, Callable[[], Iterator[str]]] = {
        "samples": lambda: streams.samples(options.repeats),
        "blocks": lambda: streams.blocks(options.repeats),
        "latency": lambda: streams.latency(options.repeats),
        "fleet": lambda: streams.fleet(options.assets or 1000),
        "aircraft": lambda: streams.aircraft(options.assets or 200),
        "one-rig": streams.one_rig,
        "dashboard": dashboard.open_page,
        "inference": inference,
        "formats": formats.formats,
        "starts": commands.starts,
        "commands": commands.commands,
        "full-size": commands.full_size,
        "pages": dashboard.pages,
        "writes": writes.writes,
    }
    if set(options.part) - parts.keys():
        parser.error(f"choose from {', '.join(parts)}")
    for name in options.part or parts:
        print(name, flush=True)
        for line in parts[name]():
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
