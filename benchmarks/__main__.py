"""Runs the measures and prints the report. A wrong reply from anya2a fails the run; a missed target does not."""

import argparse
import resource
import signal
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks import chart, report, setting
from benchmarks.programs.script import WrongReply
from benchmarks.results import Comparison, Result
from benchmarks.rounds import Plan

USUAL = ("send", "events", "idle", "start", "client", "handshake")
USUAL += ("chunks", "crowd", "stall", "file", "personas", "auth", "postgres", "steps", "replay")
#: These run only when they are named.
LONG = ("waiting", "soak", "lists", "tree")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    choices = f"{', '.join(USUAL)}, which are the default, or {', '.join(LONG)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {choices}")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="rounds after the warm-up (default: 3)")
    parser.add_argument("--scale", type=float, default=1, metavar="X", help="multiplies sizes: 0.1 is a quick trial")
    parser.add_argument("--requests", type=int, default=10**6, metavar="N", help="for soak (default: a million)")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the comparison with peers, as SVG")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in (*USUAL, *LONG)]:
        parser.error(f"there is no measure {unknown[0]!r}. Choose from {choices}.")
    if min(arguments.rounds, arguments.scale, arguments.requests) <= 0:
        parser.error("--rounds, --scale and --requests must be more than 0.")
    return arguments


def main() -> None:
    arguments = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the children are stopped too.
    plan = Plan(arguments.rounds, arguments.scale, arguments.requests)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Every child inherits this.

    results: list[Result] = []
    failures = []
    for name in arguments.names or USUAL:
        began = time.monotonic()
        try:
            results += import_module(f"benchmarks.measures.{name}").measure(plan)
        except WrongReply as error:
            failures.append(f"A reply was wrong in {name}: {error}")
        except Exception:  # The measures before it may have taken many minutes.
            failures.append(f"{name} failed:\n{traceback.format_exc()}")
        except KeyboardInterrupt:
            failures.append(f"Stopped during {name}.")
            break
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(*report.sections(results), setting.describe(plan), sep="\n\n")
    if arguments.chart:
        arguments.chart.write_text(chart.draw([each for each in results if isinstance(each, Comparison)]), "utf-8")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
