"""The full fault test."""

import argparse
import json
import tempfile
from pathlib import Path

from tests.faults.trial import trial

parser = argparse.ArgumentParser("scripts/faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--tasks", type=int, default=10_000, help="at least this many accepted tasks")
parser.add_argument("--faults", type=int, default=100, help="at least this many faults")
parser.add_argument("--callers", type=int, default=96, help="callers at once")
parser.add_argument("--gap", type=float, default=3, help="mean seconds between faults")
settings = vars(parser.parse_args())
with tempfile.TemporaryDirectory() as home:
    print(json.dumps(trial(Path(home), **settings), indent=2))
