"""From `module:function` or `path.py:function` to the function."""

import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from anya2a._backends.frameworks.kinds import FrameworkAgent, framework_of, is_agent
from anya2a._model import ids
from anya2a._model.errors import UsageError

Function = Callable[[Any], Any]
#: What an agent can be made from in this process.
Servable = Callable[..., object] | FrameworkAgent

#: Function names that say less than their module's.
GENERIC_NAMES = ("agent", "main", "run", "<lambda>", "partial")


def name_of(target: str) -> str:
    """What to call the agent: by its function, or by its module if that says more."""
    source, _, function = target.rpartition(":")
    module = Path(source).stem if source.endswith(".py") else source.rpartition(".")[2]
    return module if function in GENERIC_NAMES else function


def name_for(function: object) -> str:
    """What to call the agent that a function is, as `name_of` would by its target."""
    if framework_of(function):
        name = re.sub(r"\W+", "-", cast(FrameworkAgent, function).name or "").strip("-")
        return name if ids.is_id_part(name) else "agent"
    own = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    module = getattr(function, "__module__", None) or "__main__"
    name = own if module in ("__main__", "functools") else name_of(f"{module}:{own}")
    return name if ids.is_id_part(name) else "agent"


def load_function(target: str, folder: Path) -> Servable:
    """The function, or the framework's agent, named by `module:function` or `path.py:function`."""
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise UsageError(f"{target!r} should be module:function or path/to/file.py:function.")
    try:
        module = _import(source, folder)
    except UsageError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = "" if frame.filename.startswith("<") else f" ({frame.filename}, line {frame.lineno})"
        raise UsageError(f"Cannot import {source}: {type(error).__name__}: {error}{where}") from error
    function: Any = module
    for attribute in name.split("."):
        function = getattr(function, attribute, None)
    if not is_agent(function):
        raise UsageError(f"{getattr(module, '__file__', source)} has no function named {name}.")
    return cast(Servable, function)


def _import(source: str, folder: Path) -> ModuleType:
    path = (folder / source).resolve()
    root = str(path.parent if source.endswith(".py") else folder.resolve())
    if root not in sys.path:
        sys.path.insert(0, root)
    if not source.endswith(".py"):
        return importlib.import_module(source)
    name = path.stem
    if (loaded := sys.modules.get(name)) and getattr(loaded, "__file__", None) != str(path):
        name = f"{name}@{path.parent}".replace(".", "_")  # Another module has the plain name.
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise UsageError(f"There is no file {path}.")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
