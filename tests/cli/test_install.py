"""`anya2a install` adds one entry to a client's settings, and harms nothing else in them."""

import json
import os
import sys
import tomllib

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from anya2a._cli.install.clients import choose
from tests.support.processes import run_cli

APP_DATA = "Library/Application Support" if sys.platform == "darwin" else ".config"
BRIDGE = [sys.executable, "-P", "-m", "anya2a", "mcp"]
CURSOR, CODEX = ".cursor/mcp.json", ".codex/config.toml"
PLACES = [
    ("claude", "user", ".claude.json", "mcpServers", "stdio"),
    ("claude", "project", ".mcp.json", "mcpServers", "stdio"),
    ("claude-desktop", "user", f"{APP_DATA}/Claude/claude_desktop_config.json", "mcpServers", None),
    ("gemini", "user", ".gemini/settings.json", "mcpServers", None),
    ("gemini", "project", ".gemini/settings.json", "mcpServers", None),
    ("opencode", "user", ".config/opencode/opencode.json", "mcp", "local"),
    ("opencode", "project", "opencode.json", "mcp", "local"),
    ("codex", "user", CODEX, "mcp_servers", None),
    ("codex", "project", CODEX, "mcp_servers", None),
    ("cursor", "user", CURSOR, "mcpServers", "stdio"),
    ("cursor", "project", CURSOR, "mcpServers", "stdio"),
    ("vscode", "user", f"{APP_DATA}/Code/User/mcp.json", "servers", "stdio"),
    ("vscode", "project", ".vscode/mcp.json", "servers", "stdio"),
]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path):
    return (tomllib.loads if path.suffix == ".toml" else json.loads)(path.read_text("utf-8-sig"))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def configure(folder, *providers, **rest):
    providers = providers or [{"type": "command", "name": "count", "command": ["wc", "-w"]}]
    return put(folder / "agents.json", json.dumps({"providers": providers, **rest}))


def install(folder, *arguments, **env):
    done = run_cli(folder, "install", *arguments, env=env)
    assert done.returncode == 0, done.stderr
    return done


def arguments_in(folder):
    return read(folder / CURSOR)["mcpServers"]["anya2a"]["args"]


@pytest.mark.parametrize(("client", "scope", "name", "table", "kind"), PLACES)
def test_every_client_and_scope_twice(tmp_path, client, scope, name, table, kind):
    work, home = tmp_path / "wörk space", tmp_path / "home"
    config = configure(work)
    path = (home if scope == "user" else work) / name
    arguments = [client.upper(), "--scope", scope.title(), "--db", "log.db"]

    first = install(work, *arguments, HOME=str(home))
    assert str(path) in first.stdout and "Restart" in first.stdout and not first.stderr
    command = [*BRIDGE, "--config", str(config), "--db", str(work / "log.db")]
    entry = {"command": command} if kind == "local" else {"command": command[0], "args": command[1:]}
    entry |= {"env_vars": ["ANYA2A_DEPTH"]} if client == "codex" else {}
    assert read(path) == {table: {"anya2a": {**entry, "type": kind} if kind else entry}}
    assert set(files(tmp_path)) == {config, path}

    before = path.read_bytes(), path.stat().st_ino, path.stat().st_mtime_ns
    assert "Nothing was changed" in install(work, *arguments, HOME=str(home)).stdout
    assert (path.read_bytes(), path.stat().st_ino, path.stat().st_mtime_ns) == before


@pytest.mark.parametrize(
    ("client", "variable", "name"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
    ],
)
def test_a_variable_moves_the_file(tmp_path, client, variable, name):
    install(tmp_path, client, **{variable: str(tmp_path / "moved")})
    assert list(files(tmp_path)) == [tmp_path / "moved" / name]


@pytest.mark.parametrize(
    ("platform", "client", "name"),
    [
        ("darwin", "vscode", "Library/Application Support/Code/User/mcp.json"),
        ("darwin", "opencode", ".config/opencode/opencode.json"),
        ("win32", "vscode", "roaming/Code/User/mcp.json"),
        ("win32", "claude-desktop", "roaming/Claude/claude_desktop_config.json"),
        ("win32", "claude-desktop", "local/Packages/Claude_x/LocalCache/Roaming/Claude/claude_desktop_config.json"),
    ],
)
def test_places_on_other_systems(tmp_path, monkeypatch, platform, client, name):
    path = put(tmp_path / name, "{}")
    with monkeypatch.context() as patch:
        patch.setenv("APPDATA", str(tmp_path / "roaming"))
        patch.setenv("LOCALAPPDATA", str(tmp_path / "local"))
        patch.setattr(sys, "platform", platform)
        assert choose(client, "user")[1] == path


@pytest.mark.parametrize(
    ("name", "head", "tail"),
    [
        (CURSOR, '{\n\t"z": [1.10, 1e400, "é\\u00e9\\ud83d"],\n\t"mcpServers": {\n\t\t"b": {"x": "}"}', '\n\t},"a":1}'),
        (CURSOR, '\ufeff{\r\n  "theme": "dark"', "\r\n}\r\n"),
        (CURSOR, '{"mcpServers": {"a": {}}, "mcpServers": {', "}}"),
        (CURSOR, "", ""),
        (CODEX, "# Mine.\nmodel = \"x\"  # Why.\n\n[mcp_servers.b]\ncommand = 'b'\n\n# Next.\n[tui]\nn = nan", ""),
        (CODEX, '\ufeff# Mine.\r\nmodel = "x"\r\n', ""),
        (CODEX, 'mcp_servers.b.command = "b"\nmodel = "x"\n', ""),
        (CODEX, 'mcp_servers = {b = {command = "b"}', "}  # Inline.\n"),
        (CODEX, "", ""),
    ],
)
def test_the_rest_of_the_file_stays_byte_for_byte(tmp_path, name, head, tail):
    path = put(tmp_path / name, head + tail)
    install(tmp_path, "cursor" if name == CURSOR else "codex")
    text = path.read_bytes().decode()
    assert text.startswith(head) and text.endswith(tail)
    assert text.count("\r\n") == (text.count("\n") if "\r" in head else 0)
    assert read(path)["mcpServers" if name == CURSOR else "mcp_servers"]["anya2a"]["command"] == sys.executable


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (CURSOR, '{"mcpServers": {"anya2a": {"env": {"A": "Mine"}, "command": "old"}, "b": {}}}'),
        (
            CODEX,
            '[mcp_servers.anya2a]\ncommand = "old"\n[mcp_servers.anya2a.env]\nA = "Mine"\n[tui]\n[mcp_servers.b]\n',
        ),
        (CODEX, '[mcp_servers]\nanya2a = {command = "old", env = {A = "Mine"}}\nb = {}\n'),
        (CODEX, '[mcp_servers.anya2a.env]\nA = "Mine"\n[mcp_servers.b]\n'),
    ],
)
def test_an_old_entry_is_updated_and_keeps_the_users_keys(tmp_path, name, text):
    path = put(tmp_path / name, text)
    install(tmp_path, "cursor" if name == CURSOR else "codex", "--skills")
    servers = read(path)["mcpServers" if name == CURSOR else "mcp_servers"]
    assert list(servers) == ["anya2a", "b"]
    entry = servers["anya2a"]
    assert (entry["env"], entry["command"], entry["args"][-1]) == ({"A": "Mine"}, sys.executable, "--skills")


def test_a_symlink_and_the_mode_stay(tmp_path):
    real = put(tmp_path / "dotfiles/claude", "{}")
    real.chmod(0o640)
    (tmp_path / ".claude.json").symlink_to("dotfiles/claude")
    install(tmp_path, "claude")
    assert (tmp_path / ".claude.json").is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert "anya2a" in read(real)["mcpServers"]
    assert os.listdir(real.parent) == ["claude"]


@pytest.mark.parametrize(
    ("client", "name", "content", "cause"),
    [
        ("cursor", CURSOR, '{"mcpServers": {', "line 1"),
        ("cursor", CURSOR, "[]", "top level is not an object"),
        ("cursor", CURSOR, '{"mcpServers": []}', "mcpServers is not an object"),
        ("cursor", CURSOR, '{"mcpServers": {"anya2a": 1}}', "mcpServers.anya2a is not an object"),
        ("cursor", CURSOR, '{"mcpServers": {"anya2a": {"url": "http://127.0.0.1/"}}}', "with a URL"),
        ("cursor", CURSOR, "{}".encode("utf-16"), "not UTF-8"),
        ("cursor", f"{CURSOR}/inside", "", "not a file"),
        ("cursor", ".cursor", "", "Not a directory"),
        ("vscode", ".vscode/mcp.json", "// Mine.\n{}", "comments"),
        ("vscode", ".vscode/mcp.json", '{"servers": {},}', "trailing commas"),
        ("opencode", "opencode.jsonc", "{}", "opencode.jsonc: it is JSON with comments"),
        ("codex", CODEX, "[mcp_servers", "not valid TOML"),
        ("codex", CODEX, "[[mcp_servers]]", "mcp_servers is not a table"),
    ],
)
def test_what_cannot_be_kept_is_left_alone(tmp_path, client, name, content, cause):
    configure(tmp_path)
    path = put(tmp_path / name, content)
    before = files(tmp_path)
    done = run_cli(tmp_path, "install", client, "--scope", "project")
    assert done.returncode == 2
    assert str(path).removesuffix("/inside") in done.stderr and cause in done.stderr and "--print" in done.stderr
    assert files(tmp_path) == before


def test_a_read_only_file_is_left_alone(tmp_path):
    path = put(tmp_path / CURSOR, "{}")
    path.chmod(0o444)
    done = run_cli(tmp_path, "install", "cursor")
    assert done.returncode == 2 and "read-only" in done.stderr and path.read_text() == "{}"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["emacs"], "claude, claude-desktop, gemini, opencode, codex, cursor, vscode"),
        (["claude", "--scope", "global"], "user, project"),
        (["claude-desktop", "--scope", "project"], "no project scope"),
        (["claude", "--config", "absent.json"], "absent.json"),
    ],
)
def test_bad_usage(tmp_path, arguments, advice):
    done = run_cli(tmp_path, "install", *arguments)
    assert done.returncode == 2 and advice in done.stderr and not files(tmp_path)


@pytest.mark.parametrize(("client", "name"), [("cursor", CURSOR), ("codex", CODEX)])
def test_print_shows_what_would_be_written(tmp_path, client, name):
    path = put(tmp_path / name, "broken")
    done = install(tmp_path, client, "--print")
    assert str(path) in done.stderr and files(tmp_path) == {path: b"broken"}
    path.unlink()
    install(tmp_path, client)
    assert done.stdout == path.read_text()


def test_variables_are_warned_of_and_never_written(tmp_path):
    auth = {"scheme": "bearer", "env_var": "TOKEN", "headersFromEnv": {"A": "KEPT", "B": "EXTRA"}}
    provider = {"type": "a2a", "name": "a", "baseUrl": "${URL}", "auth": auth}
    configure(tmp_path, provider, server={"default": "${DEFAULT}"})
    put(tmp_path / ".env", "KEPT=s3cret\nEXTRA=\n").chmod(0o600)
    done = install(tmp_path, "cursor", TOKEN="s3cret", URL="http://127.0.0.1/s3cret", DEFAULT="a")
    assert "needs DEFAULT, EXTRA, TOKEN, URL, which" in done.stderr and str(tmp_path / ".env") in done.stderr
    assert "s3cret" not in (tmp_path / CURSOR).read_text() + done.stdout + done.stderr


def test_the_keys_of_personas_models_are_warned_of(tmp_path):
    model = {"baseUrl": "http://127.0.0.1/v1", "name": "m"}
    own = {"type": "persona", "name": "own", "model": model | {"envVar": "OWN_KEY"}}
    configure(tmp_path, own, {"type": "persona", "name": "named"}, models={"m": model | {"envVar": "SHARED_KEY"}})
    assert "needs OWN_KEY, SHARED_KEY, which" in install(tmp_path, "cursor").stderr


def test_an_env_file_for_kibana_is_the_config(tmp_path):
    put(tmp_path / ".env", "KIBANA_URL=http://127.0.0.1/s3cret\nELASTIC_API_KEY=s3cret\n").chmod(0o600)
    assert not install(tmp_path, "cursor", ANYA2A_DB="log.db").stderr
    assert arguments_in(tmp_path)[-4:] == ["--config", str(tmp_path / ".env"), "--db", str(tmp_path / "log.db")]
    assert "s3cret" not in (tmp_path / CURSOR).read_text()


@pytest.mark.parametrize("env", [{}, {"KIBANA_URL": "http://127.0.0.1/"}])
def test_no_config_is_warned_of(tmp_path, env):
    warning = install(tmp_path, "cursor", **env).stderr
    assert "No agents are configured" in warning and "agents.json" in warning
    assert ("KIBANA_URL" in warning) == bool(env)
    assert "--config" not in arguments_in(tmp_path)


async def test_the_written_command_starts_the_bridge_from_anywhere(tmp_path):
    configure(tmp_path)
    install(tmp_path, "cursor")
    elsewhere = put(tmp_path / "elsewhere/anya2a.py", "raise SystemExit('shadowed')").parent
    entry = read(tmp_path / CURSOR)["mcpServers"]["anya2a"]
    # The SDK adds variables of its own choosing, which `env -i` takes away again.
    arguments = ["-i", f"HOME={elsewhere}", entry["command"], *entry["args"]]
    server = StdioServerParameters(command="env", args=arguments, cwd=elsewhere)
    with (tmp_path / "bridge.log").open("w") as log:
        async with stdio_client(server, errlog=log) as streams, ClientSession(*streams) as session:
            await session.initialize()
            assert "send_message" in [tool.name for tool in (await session.list_tools()).tools]


def test_codex_still_gets_the_variables_that_its_user_named(tmp_path):
    path = put(tmp_path / CODEX, '[mcp_servers.anya2a]\nenv_vars = ["MINE"]\n')
    for _ in range(2):
        install(tmp_path, "codex")
        assert read(path)["mcp_servers"]["anya2a"]["env_vars"] == ["MINE", "ANYA2A_DEPTH"]


def test_gemini_is_told_of_an_agent_and_keeps_what_its_user_added(tmp_path):
    install(tmp_path, "gemini", "--agent", "Team/my.agent")
    path, card = tmp_path / ".gemini/agents/team-my-agent.md", "/api/a2a/Team~my.agent/.well-known/agent-card.json"
    text = f'---\nkind: remote\nname: "team-my-agent"\nagent_card_url: "http://127.0.0.1:3008{card}"\n---\n'
    assert files(tmp_path) == {path: text.encode()}
    put(path, text := text.replace("kind", "auth: {type: http, scheme: Bearer, token: $KEY}\nkind"))
    install(tmp_path, "gemini", "--agent", "http://localhost:9/api/a2a/Team~my.agent")
    assert path.read_text() == text.replace("127.0.0.1:3008", "localhost:9")
    configure(tmp_path, server={"publicUrl": "https://agents.example.com"})
    assert (
        f"https://agents.example.com{card}" in install(tmp_path, "gemini", "--agent", "Team/my.agent", "--print").stdout
    )


@pytest.mark.parametrize(
    ("client", "agent"),
    [("claude", "a"), ("gemini", "../a"), ("gemini", "http://u:p@h/"), ("gemini", "http://[x/"), ("gemini", "mine")],
)
def test_an_agent_that_cannot_be_installed_changes_nothing(tmp_path, client, agent):
    put(tmp_path / ".gemini/agents/mine.md", "---\nname: mine\n---\nA local agent.\n")
    before = files(tmp_path)
    assert run_cli(tmp_path, "install", client, "--agent", agent).returncode == 2
    assert files(tmp_path) == before
