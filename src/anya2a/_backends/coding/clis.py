"""What each CLI needs so that it asks before it acts. The answer is then ours, and means the same for all of them."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dotenv import dotenv_values
from msgspec import Struct

from anya2a._backends.variables import passed_on

#: Programs that run the program named after them.
_LAUNCHERS = ("npx", "bunx", "pnpx", "node", "bun")
_HERE = Path(__file__).parent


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
    #: It takes the variables that it lacks from the nearest `.env`, which may be ours.
    loads_dotenv: bool = False

    def environment(self, cwd: Path, ours: Mapping[str, str], given: Mapping[str, str], asks: bool) -> dict[str, str]:
        inherited = passed_on(ours, self.variables)
        blanked = dict.fromkeys(_in_dotenv(cwd) & ours.keys() if self.loads_dotenv else (), "")
        return {**blanked, **inherited, **given, **self.env, **(self.asking_env if asks else {})}


def _in_dotenv(cwd: Path) -> set[str]:
    names: set[str] = set()
    for folder in (cwd.resolve(), *cwd.resolve().parents):
        with suppress(OSError, ValueError):
            if (folder / ".env").is_file():
                names.update(dotenv_values(folder / ".env", encoding="utf-8-sig"))
    return names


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
                "permissions": {"ask": ["Edit", "Write", "NotebookEdit", "Bash", "WebFetch", "WebSearch", "mcp__*"]},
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
    loads_dotenv=True,
    asking_arguments=("--approval-mode=default", "--admin-policy", str(_HERE / "gemini-ask.toml")),
)

OPENCODE = Cli(
    title="OpenCode",
    command=("opencode", "acp"),
    package="opencode-ai",
    login="Run `opencode auth login`",
    variables="OPENCODE_.*",
    # The last rule that matches wins, and a key that the user also has keeps the user's place. Hence "**", not "*".
    asking_env={
        "OPENCODE_PERMISSION": json.dumps(
            {
                "**": "ask",
                "read": {"*": "allow", "*.env": "ask", "*.env.*": "ask"},
                **dict.fromkeys(("glob", "grep", "list", "todowrite"), "allow"),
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
