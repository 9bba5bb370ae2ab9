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
    project_file: str | None
    #: The key that holds the servers.
    table: str
    entry: Callable[[list[str]], dict[str, Any]]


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


def _plain(command: list[str]) -> dict[str, Any]:
    return {"command": command[0], "args": command[1:]}


def _stdio(command: list[str]) -> dict[str, Any]:
    return {"type": "stdio", **_plain(command)}


def _local(command: list[str]) -> dict[str, Any]:
    return {"type": "local", "command": command}


def _codex(command: list[str]) -> dict[str, Any]:
    """Codex gives a server only the variables that are named, and this one stops delegation loops."""
    return {**_plain(command), "env_vars": [DEPTH_VARIABLE]}


_CLIENTS = {
    "claude": Client(
        "Claude Code", lambda: _folder("CLAUDE_CONFIG_DIR") / ".claude.json", ".mcp.json", "mcpServers", _stdio
    ),
    "claude-desktop": Client("Claude Desktop", _claude_desktop_file, None, "mcpServers", _plain),
    "gemini": Client(
        "Gemini CLI",
        lambda: _folder("GEMINI_CLI_HOME") / ".gemini/settings.json",
        ".gemini/settings.json",
        "mcpServers",
        _plain,
    ),
    # OpenCode follows XDG on macOS and Windows too.
    "opencode": Client(
        "OpenCode",
        lambda: _folder("XDG_CONFIG_HOME", ".config") / "opencode/opencode.json",
        "opencode.json",
        "mcp",
        _local,
    ),
    "codex": Client(
        "Codex", lambda: _folder("CODEX_HOME", ".codex") / "config.toml", ".codex/config.toml", "mcp_servers", _codex
    ),
    "cursor": Client("Cursor", lambda: Path.home() / ".cursor/mcp.json", ".cursor/mcp.json", "mcpServers", _stdio),
    "vscode": Client("VS Code", lambda: _app_data() / "Code/User/mcp.json", ".vscode/mcp.json", "servers", _stdio),
}


def choose(name: str, scope: str) -> tuple[Client, Path]:
    """The client, and its settings file for the scope."""
    if not (client := _CLIENTS.get(name.lower())):
        raise UsageError(f"Unknown client {name!r}. Choose from: {', '.join(_CLIENTS)}.")
    match scope.lower():
        case "user":
            path = client.user_file()
        case "project" if client.project_file:
            path = Path(client.project_file)
        case "project":
            raise UsageError(f"{client.title} has no project scope. Use --scope user.")
        case _:
            raise UsageError(f"Unknown scope {scope!r}. Choose from: user, project.")
    if path.name == "opencode.json" and os.path.exists(commented := path.with_suffix(".jsonc")):
        path = commented
    return client, path.absolute()
