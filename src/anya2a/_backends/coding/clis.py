"""What each CLI needs so that it asks before it acts, and reads no `.env` file, where other agents' secrets lie.

The answer to a request for permission is then ours, and means the same for all of them.
"""

import glob
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from anya2a._backends.process.variables import passed_on
from anya2a._model.errors import UsageError
from anya2a._model.settings import Place

#: Programs that run the program named after them.
_LAUNCHERS = ("npx", "bunx", "pnpx", "node", "bun")
_HERE = Path(__file__).parent
#: The gateway's own file, and the usual variants such as `.env.local`.
_DOTENV_NAMES = (".env", ".env.*")


class Cli(Struct, frozen=True, kw_only=True):
    title: str
    #: What `anya2a serve NAME` runs.
    command: tuple[str, ...] = ()
    package: str = ""
    login: str = "Log in to it"
    #: Matches the variables that are its own.
    variables: str = ""
    arguments: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    #: Added unless everything is allowed. They outrank what its user's settings allow.
    asking_arguments: tuple[str, ...] = ()
    asking_env: Mapping[str, str] = {}

    def environment(self, cwd: Path, place: Place, given: Mapping[str, str], asks: bool) -> dict[str, str]:
        ours = place.variables()
        env = {**passed_on(ours, self.variables), **given, **self.env, **(self.asking_env if asks else {})}
        if self is GEMINI:  # It takes the variables that it lacks from the nearest `.env`, which may be ours.
            from dotenv import dotenv_values

            for path in filter(os.path.isfile, (folder / ".env" for folder in _and_above(cwd))):
                with suppress(OSError, ValueError):
                    env = dict.fromkeys(dotenv_values(path, encoding="utf-8-sig").keys() & ours.keys(), "") | env
        if self is CODEX and asks:
            env["CODEX_CONFIG"] = _codex_config(env.get("CODEX_CONFIG"), cwd, place.folder)
        return env


def _and_above(folder: Path) -> list[Path]:
    return [folder.resolve(), *folder.resolve().parents]


def _codex_config(given: str | None, cwd: Path, config_folder: Path) -> str:
    """Its sandbox can read the whole disk, but for what a profile denies. That holds in the "read-only" mode too."""
    # We list the files, because with a `**` rule Codex fails on any folder that it may not enter.
    # Two levels down reach the packages of a monorepo, and stay quick in a large folder.
    folders = [glob.escape(str(folder)) for folder in (*_and_above(cwd), *_and_above(config_folder))]
    folders += [f"{folders[0]}/*", f"{folders[0]}/*/*"]
    found = (path for folder in folders for name in _DOTENV_NAMES for path in glob.glob(os.path.join(folder, name)))
    rules = {":root": "read"} | {glob.escape(os.path.realpath(path)): "deny" for path in found if os.path.isfile(path)}
    profile = {"default_permissions": "anya2a", "permissions": {"anya2a": {"filesystem": rules}}}
    try:
        return json.dumps(json.loads(given or "{}") | profile)
    except (ValueError, TypeError):
        raise UsageError("CODEX_CONFIG is not a JSON object.") from None


CLAUDE = Cli(
    title="Claude Code",
    command=("claude",),
    package="@anthropic-ai/claude-code",
    login="Run `claude` and log in, or set ANTHROPIC_API_KEY",
    # Not all of CLAUDE_CODE_*, since some tie a process to the Claude Code session that started it.
    variables="ANTHROPIC_.*|CLAUDE_CONFIG_DIR|CLAUDE_CODE_(OAUTH_TOKEN|(USE|DISABLE|MAX)_.*)"
    "|DISABLE_(TELEMETRY|AUTOUPDATER|ERROR_REPORTING)",
    arguments=(
        "--print",
        "--verbose",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--include-partial-messages",
        "--permission-prompt-tool=stdio",
        "--permission-mode=default",
        # --print skips the trust dialog, and would run the folder's hooks and MCP servers.
        "--setting-sources=user",
        # The others schedule work, message other sessions, or need a screen.
        "--tools=Read,Grep,Glob,Edit,Write,NotebookEdit,Bash,WebFetch,WebSearch",
    ),
    env={
        "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # Before 2.1.248, nothing else keeps `@path` from reading any file.
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # One that finished would start a turn of its own.
        "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "20000",  # Or a new process's turn would lack a slow server's tools.
    },
    asking_arguments=(
        "--settings",
        json.dumps(
            {
                "permissions": {
                    "ask": ["Edit", "Write", "NotebookEdit", "Bash", "WebFetch", "WebSearch", "mcp__*"],
                    "deny": [f"Read(//**/{name})" for name in _DOTENV_NAMES],  # Grep and Edit obey these too.
                },
                "sandbox": {"autoAllowBashIfSandboxed": False},
            }
        ),
    ),
)

GEMINI = Cli(
    title="Gemini CLI",
    command=("gemini", "--acp"),
    package="@google/gemini-cli",
    login="Run `gemini` and log in, or set GEMINI_API_KEY",
    variables="GEMINI_.*|GOOGLE_(API_KEY|(CLOUD|GEMINI|GENAI|VERTEX)_.*)",
    arguments=("--admin-policy", str(_HERE / "gemini-agents.toml")),
    env={"GEMINI_CLI_NO_RELAUNCH": "true", "NO_BROWSER": "true"},  # The relaunch costs 150 MB.
    asking_arguments=("--approval-mode=default", "--admin-policy", str(_HERE / "gemini-ask.toml")),
)

OPENCODE = Cli(
    title="OpenCode",
    command=("opencode", "acp"),
    package="opencode-ai",
    login="Run `opencode auth login`",
    variables="OPENCODE_.*",
    # The last rule that matches wins, and a key that the user also has keeps the user's place.
    # Hence "**" for "*", and a wildcard in the names of the tools that must stay denied.
    asking_env={
        "OPENCODE_PERMISSION": json.dumps(
            {
                "**": "ask",
                **dict.fromkeys(("read", "glob", "list", "todowrite"), "allow"),
                # A request to edit a file shows what is in it.
                **{tool: {"*.env": "deny", "*.env.*": "deny"} for tool in ("rea?", "edi?")},
                "gre?": "deny",  # It searches hidden files, and a rule sees only what is searched for.
                **dict.fromkeys(("task", "question"), "deny"),  # Subagents have rules of their own.
            }
        )
    },
)

CODEX = Cli(
    title="Codex",
    command=("codex-acp",),
    package="@agentclientprotocol/codex-acp",
    login="Run `codex login`, or set OPENAI_API_KEY",
    variables="CODEX_.*|OPENAI_.*",
    # In its default mode, a model answers the requests for permission.
    env={"NO_BROWSER": "1", "INITIAL_AGENT_MODE": "workspace-write"},
    asking_env={"INITIAL_AGENT_MODE": "read-only"},
)

ACP_CLIS = {"gemini": GEMINI, "opencode": OPENCODE, "codex": CODEX}


def recognise(command: Sequence[str]) -> Cli:
    """The CLI that an ACP command runs. One that we do not know has no `package`."""
    words = (Path(word).name for word in command if not word.startswith("-"))
    program = next((word for word in words if Path(word).stem not in _LAUNCHERS), command[0])
    name = re.split("[@.]", program)[0]
    known = (cli for cli in ACP_CLIS.values() if name in (cli.command[0], Path(cli.package).name))
    return next(known, Cli(title=program))
