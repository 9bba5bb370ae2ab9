"""Fuzz one target with atheris. An input that fails is saved in found/, where the tests replay it."""

import random
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["anya2a"]):
    from tests.fuzz.seeds import mutated, seeds
    from tests.fuzz.targets import TARGETS


def mutate(data, most, seed):
    dice = random.Random(seed)
    if dice.random() < 0.8:
        with suppress(ValueError, RecursionError):
            return mutated(data, dice)[:most]
    return atheris.Mutate(data, most)


target, seconds, corpus = sys.argv[1], sys.argv[2], Path(sys.argv[3])
folder = Path(__file__).parent / "found"
folder.mkdir(exist_ok=True)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds(target)):
    (corpus / f"seed-{number}").write_bytes(seed)
longest = 200 if target == "stream" else 8192  # A stream is also fed byte by byte.
flags = [f"-max_total_time={seconds}", f"-max_len={longest}", "-timeout=20", "-verbosity=0", "-print_final_stats=1"]
found = f"-artifact_prefix={folder / target}-"
atheris.Setup([target, str(corpus), found, *flags], TARGETS[target], custom_mutator=mutate)
atheris.Fuzz()
