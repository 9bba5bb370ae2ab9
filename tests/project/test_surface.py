"""The public surface is frozen: lines may join tests/data/surface.txt, but what it lists must keep working."""

import re

import anya2a
from tests.support.processes import ROOT
from tests.support.surface import listing

#: Where the manual describes each owner and its members: pages, or sections of them. The first pattern to match counts.
PLACES = {
    r"anya2a\.auth\..*": "auth",
    r"anya2a\.testing\..*": "python#testing-with-a-scripted-agent durable#testing",
    r"anya2a\.(connect|connect_sync)|SETTINGS": "python#python-client python#connecting",
    r"anya2a\.(Connection|SyncConnection)|Stream|SyncStream": "python#python-client python#calls",
    r"anya2a\.(Message|TextPart|DataPart|FilePart)": "python#calls",
    r"anya2a\.(Reply|Event|Artifact|State)": "python#replies",
    r"anya2a\.Card|Extension|Flaw|Interface|SecurityScheme|Skill": "python#cards",
    r"anya2a\.Capabilities": "python#capabilities",
    r"anya2a\.Retry": "python#retries",
    r"anya2a\.(\w*Error|TaskNot\w+|OutcomeUnknown|Refused|Timeout|Unreachable)": "python#errors",
    r"anya2a\.(Toolset|ToolResult)": "models frameworks#other-agents-as-tools",
    r"anya2a\.Conversation|Step": "models",
    r"anya2a\.Turn": "agents#functions durable",
    r"anya2a\.(durable|step|current_turn)": "durable",
    r"anya2a\.create_app": "gateway#in-your-own-app",
    r"config|ANYA2A_(CONFIG|DB)": "config",
    r"config\.providers\[\]\.(auth .*|tls)": "auth#in-the-config",
    r"config\.providers\[\]\.(model|skills\[\])|persona.*": "models",
    r".* with type (agentcore|foundry|vertex|elastic)": "config#providers auth",
    r".* with type (claude|acp)": "config#providers coding-agents",
    r".* with type persona": "config#providers models",
    r"config\.providers.*": "config#providers",
    r"config\.server": "config#server",
    r"config\.server\.signing": "security#signing-the-gateways-cards",
    r"config\.server\.tls": "operations#tls",
    r"config\.server\.auth.*": "accounts",
    r"config\.server\.limits.*": "security#limits",
    r"config\.mcp": "mcp#settings",
    r"hivemind": "hivemind#settings",
    r"ANYA2A_DEPTH": "security",
    r"list_agents|get_agent_card|send_message|get_task|cancel_task": "mcp",
}


def test_the_surface_is_as_listed():
    listed = (ROOT / "tests/data/surface.txt").read_text("utf-8")
    assert listing().splitlines() == listed.splitlines(), "docs/development.md says how to add to the surface"


def test_each_exported_name_is_that_of_what_it_gives():
    assert [getattr(anya2a, name).__name__.removeprefix("anya2a.") for name in anya2a.__all__] == anya2a.__all__


def code_in(place):
    """The words that a page, or one section of it, sets as code. The comments in its examples are prose."""
    page, _, anchor = place.partition("#")
    words, section = set(), None
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    for heading, block, span in re.findall(r"(?ms)^#+ ([^\n]*)|^```\w*\n(.*?)^```|`([^`]+)`", text):
        if heading:
            section = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
        elif anchor in ("", section):
            words.update(re.findall(r"[\w-]+", span or re.sub(r"(?m)(^| )# .*", "", block)))
    assert words, f"docs/{page}.md has no code at #{anchor}"
    return words


def offered():
    """Each owner in the listing, with the names that a user writes: its own, its members' and their keywords."""
    sections = dict(re.findall(r"(?ms)^# (.*?)$(.*?)(?=^# |\Z)", listing()))
    for title in ("Python", "Settings", "Variables", "MCP tools"):
        for head, body in re.findall(r"(?m)^(?:class )?(\S.*)((?:\n .*)*)", sections[title]):
            owner = head.partition("(")[0]
            if owner == "anya2a.State":
                names = set(re.findall(r"'(.*)'", body))
            else:
                names = set(re.findall(r"(?m)^ +(?:async )?(\w+)", body)) - {"async", "with", "for"}
            names.update(re.findall(r"(\w+)=", head + body))
            if title == "Settings":
                names.update(re.findall(r" with \w+ (.*)", head))
            elif title != "Python" or owner.startswith("anya2a."):  # The others cannot be imported.
                names.add(owner.rpartition(".")[2])
            yield owner, names


def test_the_manual_gives_each_name_as_code_where_it_describes_its_owner():
    absent = {}
    for owner, names in offered():
        places = next((places for pattern, places in PLACES.items() if re.fullmatch(pattern, owner)), None)
        assert places, f"PLACES does not say where {owner} is described"
        if names := names.difference(*map(code_in, places.split())):
            absent[f"{owner}, in {places}"] = sorted(names)
    assert not absent, "\n".join(f"{where}: {names}" for where, names in absent.items())
