"""The fuzzer's targets without the fuzzer: on its seeds, on mutations of them, and on whatever it once found."""

import random

import pytest

from tests.fuzz.seeds import mutated, seeds, spliced
from tests.fuzz.targets import TARGETS
from tests.support.processes import ROOT


@pytest.mark.parametrize("name", TARGETS)
def test_no_input_breaks_the_wire_layer(name):
    dice, inputs = random.Random(0), list(seeds(name))
    assert inputs
    mutate = spliced if name == "stream" else mutated
    for _ in range(500):
        inputs.append(mutate(dice.choice(inputs), dice))
    for data in inputs + [path.read_bytes() for path in (ROOT / "tests/fuzz/found").glob(f"{name}-*")]:
        TARGETS[name](data)
