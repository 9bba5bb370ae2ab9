"""The real coding CLIs, set up to talk to a scripted model from a scratch home, in a network of their own."""

import ctypes
import fcntl
import json
import os
import socket
import struct
import sys
from contextlib import contextmanager

import psutil

from tests.support.peers import installed
from tests.support.processes import missing

_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1


@contextmanager
def own_network():
    """As `unshare -n` does: this thread, and the threads and processes that it starts, have loopback alone."""
    if sys.platform != "linux":
        missing("network namespaces need Linux")
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        if libc.unshare(_CLONE_NEWNET):
            missing(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            assert libc.setns(before.fileno(), _CLONE_NEWNET) == 0


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def sign_in(home, model):
    """Point each CLI at the model. Returns the whole environment that they need."""
    url = model.url.rstrip("/")
    put(
        home / ".gemini/settings.json",
        {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
        },
    )
    mock = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}
    put(
        home / ".config/opencode/opencode.json",
        {"model": "mock/m", "share": "disabled", "provider": {"mock": {**mock, "models": {"m": {}}}}},
    )
    put(
        home / ".codex/config.toml",
        'model = "mock"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n'
        f'[model_providers.mock]\nname = "mock"\nbase_url = "{url}/v1"\nwire_api = "responses"\n'
        'env_key = "OPENAI_API_KEY"\n',
    )
    return {
        "PATH": str(installed("coding") / "bin"),
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "dummy",
        "GEMINI_MODEL": "gemini-2.5-flash",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "OPENAI_API_KEY": "dummy",
    }


def running_in(folder):
    """The living processes that work in a folder."""
    found = psutil.process_iter(["cwd", "status"])
    return [each for each in found if each.info["cwd"] == str(folder) and each.info["status"] != psutil.STATUS_ZOMBIE]
