"""The fuzzer's targets without the fuzzer: on its seeds, on mutations of them, and on whatever it once found."""

import random

import pytest

from tests.fuzz.seeds import mutated, seeds
from tests.fuzz.targets import TARGETS
from tests.support.processes import ROOT


@pytest.mark.parametrize("name", TARGETS)
def test_no_input_breaks_the_wire_layer(name):
    dice, inputs = random.Random(0), list(seeds(name))
    assert inputs
    for _ in range(0 if name == "stream" else 500):
        inputs.append(mutated(dice.choice(inputs), dice))
    for data in inputs + [path.read_bytes() for path in (ROOT / "tests/fuzz/found").glob(f"{name}-*")]:
        TARGETS[name](data)
