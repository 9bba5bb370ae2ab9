"""The dialects that a client can speak, by name."""

from anya2a._model.card import Interface
from anya2a._model.errors import UsageError
from anya2a._wire.bindings.binding import Dialect
from anya2a._wire.bindings.grpc import GRPC, GrpcDialect
from anya2a._wire.bindings.jsonrpc import RpcDialect
from anya2a._wire.bindings.rest import RestDialect
from anya2a._wire.dialects.v01 import V01, V01FastA2A
from anya2a._wire.dialects.v03 import V02, V03, V03Rest, V03RestPython
from anya2a._wire.dialects.v10 import V10

#: Best first. The last two are for peers that depart from their version, and no card can name them.
DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (
        RpcDialect("1.0", V10()),
        RestDialect("1.0-rest", V10()),
        RpcDialect("0.3", V03()),
        RpcDialect("0.2", V02()),
        RestDialect("0.3-rest", V03Rest()),
        RpcDialect("0.1", V01()),
        GrpcDialect("1.0-grpc", V10()),
        RestDialect("0.3-rest-python", V03RestPython()),
        RpcDialect("0.1-fasta2a", V01FastA2A()),
    )
}


def dialect_named(name: str) -> Dialect:
    key = name.strip().lower().removesuffix("-jsonrpc").removesuffix("-rpc")
    if key not in DIALECTS:
        raise UsageError(f"There is no dialect {name!r}. Choose one of: {', '.join(DIALECTS)}.")
    return DIALECTS[key]


def dialect_of(interface: Interface) -> Dialect | None:
    """The dialect that an interface claims, if it claims one that we speak."""
    version = interface.version or ""
    version = "1.0" if version.startswith("1.") else version
    if interface.binding == GRPC:
        return DIALECTS.get(f"{version}-grpc")
    if interface.binding == RestDialect.binding:
        return DIALECTS.get("0.3-rest" if version == "0.2" else f"{version}-rest")
    return DIALECTS.get(version) if interface.binding == RpcDialect.binding else None


def siblings(binding: str) -> list[Dialect]:
    """What to try on a binding when a card's version is missing or wrong."""
    guesses = (DIALECTS[name] for name in ("1.0", "0.2", "0.1", "1.0-rest", "0.3-rest"))
    return [each for each in guesses if each.binding == binding]
