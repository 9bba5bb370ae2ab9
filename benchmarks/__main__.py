"""Runs the measures and prints the report. A wrong reply fails the run; a missed target does not."""

import argparse
import sys

from benchmarks import report
from benchmarks.measures import chunks, client, handshake, relay
from benchmarks.programs.script import WrongReply

MEASURES = {"relay": relay.measure, "chunks": chunks.measure, "client": client.measure, "handshake": handshake.measure}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MEASURES)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="rounds after the warm-up (default: 5)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]!r}. Choose from: {', '.join(MEASURES)}.")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more.")

    results = {}
    for name in arguments.names or MEASURES:
        print(f"Measuring {name} ...", file=sys.stderr)
        try:
            results[name] = MEASURES[name](arguments.rounds)
        except WrongReply as error:
            sys.exit(f"A reply was wrong in {name}: {error}")
    print(report.table(results), report.setting(arguments.rounds), sep="\n\n")


if __name__ == "__main__":
    main()
