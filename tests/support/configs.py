"""Providers, and the `agents.json` that names them."""

import json

from tests.support.hubs import SCRIPTED


def scripted(name="scripted", **keys):
    return {"type": "python", "name": name, "target": SCRIPTED, **keys}


def remote(agent, name="remote", **keys):
    return {"type": "a2a", "name": name, "baseUrl": agent.url, **keys}


def configure(home, *providers, models=None, mcp=None, **server):
    document = {"providers": providers, "models": models, "mcp": mcp, "server": server}
    (home / "agents.json").write_text(json.dumps(document))
    return home
