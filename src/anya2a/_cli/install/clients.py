"""Where each MCP client keeps its servers, and what it wants an entry to look like."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct

from anya2a._model.errors import UsageError
from anya2a._model.origin import DEPTH_VARIABLE


class Client(Struct, frozen=True):
    title: str
    user_file: Callable[[], Path]
    #: From the working folder.
    project: str | None = None
    #: The key that holds the servers.
    table: str = "mcpServers"
    #: The `type` of a server that is run as a command, for a client that wants one.
    type: str | None = None
    #: For a client that gives a server only the variables that are named.
    env_vars: list[str] = []

    def entry(self, command: list[str]) -> dict[str, Any]:
        if self.type == "local":
            return {"type": "local", "command": command}
        entry = {"type": self.type, "command": command[0], "args": command[1:], "env_vars": self.env_vars}
        return {key: value for key, value in entry.items() if value}


def _folder(variable: str, default: str = "") -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _app_data() -> Path:
    """Electron's `appData`."""
    if sys.platform == "win32":
        return _folder("APPDATA", "AppData/Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return _folder("XDG_CONFIG_HOME", ".config")


def _claude_desktop_file() -> Path:
    folder = _app_data() / "Claude"
    if sys.platform == "win32":
        # The MSIX build reads a private copy of %APPDATA%.
        packages = _folder("LOCALAPPDATA", "AppData/Local") / "Packages"
        copies = packages.glob("Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json")
        folder = min((copy.parent for copy in copies), default=folder)
    return folder / "claude_desktop_config.json"


_CLIENTS = {
    "claude": Client(
        "Claude Code", lambda: _folder("CLAUDE_CONFIG_DIR") / ".claude.json", project=".mcp.json", type="stdio"
    ),
    "claude-desktop": Client("Claude Desktop", _claude_desktop_file),
    "gemini": Client(
        "Gemini CLI", lambda: _folder("GEMINI_CLI_HOME") / ".gemini/settings.json", project=".gemini/settings.json"
    ),
    "opencode": Client(
        "OpenCode",
        lambda: _folder("XDG_CONFIG_HOME", ".config") / "opencode/opencode.json",  # On macOS and Windows too.
        project="opencode.json",
        table="mcp",
        type="local",
    ),
    "codex": Client(
        "Codex",
        lambda: _folder("CODEX_HOME", ".codex") / "config.toml",
        project=".codex/config.toml",
        table="mcp_servers",
        env_vars=[DEPTH_VARIABLE],  # It stops delegation loops.
    ),
    "cursor": Client("Cursor", lambda: Path.home() / ".cursor/mcp.json", project=".cursor/mcp.json", type="stdio"),
    "vscode": Client(
        "VS Code", lambda: _app_data() / "Code/User/mcp.json", project=".vscode/mcp.json", table="servers", type="stdio"
    ),
}


def choose(name: str, scope: str) -> tuple[Client, Path]:
    """The client, and its settings file for the scope."""
    if not (client := _CLIENTS.get(name.lower())):
        raise UsageError(f"Unknown client {name!r}. Choose from: {', '.join(_CLIENTS)}.")
    match scope.lower():
        case "user":
            path = client.user_file()
        case "project" if client.project:
            path = Path(client.project)
        case "project":
            raise UsageError(f"{client.title} has no project scope. Use --scope user.")
        case _:
            raise UsageError(f"Unknown scope {scope!r}. Choose from: user, project.")
    if path.name == "opencode.json" and os.path.exists(commented := path.with_suffix(".jsonc")):
        path = commented
    return client, path.absolute()
