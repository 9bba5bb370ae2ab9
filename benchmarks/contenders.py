"""The commands that start what is measured. Each takes the upstream agent's URL as one more argument."""

from benchmarks.processes import OUR_PYTHON, PEER_PYTHON


def _program(python: str, name: str, *options: str) -> tuple[str, ...]:
    return (python, "-m", f"benchmarks.programs.{name}", *options)


OURS = "anya2a"
#: The SDK with its own defaults, which the targets are set against.
SDK = "a2a-sdk"
UPSTREAM = _program(OUR_PYTHON, "upstream")

# The SDK traces by default, once one of its dependencies has brought in OpenTelemetry.
_UNTRACED = ("env", "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED=false")

#: Each prints its address, and serves A2A 1.0 JSON-RPC there.
RELAYS = {
    OURS: (OUR_PYTHON, "-m", "anya2a", "serve", "--port", "0", "--db", "log.db"),
    SDK: _program(PEER_PYTHON, "sdk_relay"),
    "a2a-sdk, tuned": (*_UNTRACED, *_program(PEER_PYTHON, "sdk_relay", "--tuned")),
    "a2a-sdk, tuned, legacy handler": (*_UNTRACED, *_program(PEER_PYTHON, "sdk_relay", "--tuned", "--legacy")),
}

#: Each takes its orders as `programs.orders` describes.
CLIENTS = {
    OURS: _program(OUR_PYTHON, "anya2a_client"),
    SDK: _program(PEER_PYTHON, "sdk_client"),
    "a2a-sdk, tuned": (*_UNTRACED, *_program(PEER_PYTHON, "sdk_client", "--tuned")),
}
