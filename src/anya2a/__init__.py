"""Connect any caller to any AI agent over the Agent2Agent (A2A) protocol."""

import re
from importlib import import_module

__version__ = "0.1.0"

# The stub beside this file is the one list of public names, as in Scientific Python's SPEC 1. Type checkers read it
# too. The loader finds it even inside a zip file.
_STUB = __spec__.loader.get_data(f"{__path__[0]}/__init__.pyi").decode()
_HOMES = {name: home for home, name in re.findall(r"(?m)^from (\S+) import (\w+) as", _STUB)}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    """Names load on first use, so that a program pays only for the parts that it uses."""
    if name in ("auth", "testing"):
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return globals().setdefault(name, getattr(import_module(_HOMES[name]), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
