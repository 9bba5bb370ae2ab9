"""The public surface is frozen: lines may join tests/data/surface.txt, but what it lists must keep working."""

import re

import anya2a
from tests.support.processes import ROOT
from tests.support.surface import RETURNED, listing


def test_the_surface_is_as_listed():
    listed = (ROOT / "tests/data/surface.txt").read_text("utf-8")
    assert listing().splitlines() == listed.splitlines(), "docs/development.md says how to add to the surface"


def test_each_exported_name_is_that_of_what_it_gives():
    assert [getattr(anya2a, name).__name__.removeprefix("anya2a.") for name in anya2a.__all__] == anya2a.__all__


def test_the_manual_names_all_of_it():
    manual = set(re.findall(r"\w+", "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))))
    sections = dict(re.findall(r"(?ms)^# (.*?)$(.*?)(?=^# |\Z)", listing()))
    offered = "".join(sections[title] for title in ("Python", "Settings", "Variables", "MCP tools"))
    names = set(re.findall(r"(?m)^ *(?:async |class )?(?:anya2a\.(?:\w+\.)?)?(\w+)", offered))
    unnamed = {"SETTINGS", *anya2a.State.__members__, *(cls.__name__ for cls in RETURNED)}
    assert names - unnamed - manual == set()
