"""The commands that start what is measured. Each takes the upstream agent's URL as one more argument."""

from benchmarks.processes import OUR_PYTHON, PEER_PYTHON


def _program(python: str, name: str, *options: str) -> tuple[str, ...]:
    return (python, "-m", f"benchmarks.programs.{name}", *options)


OURS = "anya2a"
UPSTREAM = _program(OUR_PYTHON, "upstream")

#: Each prints its address, and serves A2A 1.0 JSON-RPC there.
RELAYS = {
    OURS: (OUR_PYTHON, "-m", "anya2a", "serve", "--port", "0", "--db", "log.db"),
    "a2a-sdk, plain upstream": _program(PEER_PYTHON, "sdk_relay"),
    "a2a-sdk, streamed upstream": _program(PEER_PYTHON, "sdk_relay", "--streaming"),
    "a2a-sdk, plain upstream, legacy handler": _program(PEER_PYTHON, "sdk_relay", "--legacy"),
}

#: Each takes its orders as `programs.orders` describes.
CLIENTS = {
    OURS: _program(OUR_PYTHON, "anya2a_client"),
    "a2a-sdk, plain": _program(PEER_PYTHON, "sdk_client"),
    "a2a-sdk, streamed": _program(PEER_PYTHON, "sdk_client", "--streaming"),
}
