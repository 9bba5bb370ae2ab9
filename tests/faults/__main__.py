"""Runs three replicas on a throwaway PostgreSQL under load and faults, and checks what they promise."""

import argparse
import asyncio
import gc
import itertools
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from tests.faults import report
from tests.faults.check import Check
from tests.faults.fleet import Fleet
from tests.faults.trial import Trial


async def show_progress(trial):
    began = time.monotonic()
    while True:
        await asyncio.sleep(10)
        seconds, tasks, faults = time.monotonic() - began, len(trial.visits), sum(map(len, trial.faults.values()))
        counts = f"{tasks:,} tasks ({tasks / seconds:.0f} a second), {trial.under_way} under way, {faults} faults"
        print(f"{seconds:4.0f} s: {counts}, {len(trial.stopped)} callers stopped", file=sys.stderr)


async def main(home, settings):
    async with Fleet(home) as fleet:
        await fleet.start()
        trial = Trial(fleet, **settings)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, trial.end_early)
        progress = asyncio.create_task(show_progress(trial))
        try:
            await trial.run()
        finally:
            progress.cancel()
            report.save_output(fleet)
        check = Check(trial)
        print(report.table(trial, check))
        for rule, offenders in check.offences.items():
            print(f"\n{len(offenders):,} times, {rule}:", file=sys.stderr)
            for offender, seen in itertools.islice(offenders.items(), 5):
                print(f"  {offender}: {seen}", file=sys.stderr)
        report.save_offenders(fleet, check.offences)
        return not check.offences


parser = argparse.ArgumentParser("scripts/faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--tasks", type=int, default=10_000, help="at least this many tasks, not counting their children")
parser.add_argument("--faults", type=int, default=32, help="this many faults, spread evenly over the tasks")
parser.add_argument("--rate", type=float, default=120, help="the most tasks that are begun in a second")
parser.add_argument("--callers", type=int, default=300, help="the most tasks that are under way at once")
arguments = vars(parser.parse_args())
folder = Path(tempfile.mkdtemp(prefix="anya2a-faults-"))
print(f"If the check fails, the evidence stays in {folder}", file=sys.stderr)
gc.set_threshold(50_000)  # Every visit is kept until the check, so most collections would find nothing.
if not uvloop.run(main(folder, arguments)):
    sys.exit(f"\nThe check failed. The evidence is in {folder}")
shutil.rmtree(folder)
