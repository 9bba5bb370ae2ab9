"""What users put on functions: `durable` on an agent, and a step's options."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, overload

from anya2a._model.errors import UsageError
from anya2a._model.retry import Retry

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
T = TypeVar("T")

_MARK = "__anya2a_durable__"


@dataclass(frozen=True)
class Durability:
    suspends: bool = True
    #: Its own code is followed on its event loop. Ours needs none of that where it only awaits its steps in order.
    watched: bool = True


@overload
def durable(function: F, /) -> F: ...
@overload
def durable(*, suspend: bool = True) -> Callable[[F], F]: ...
def durable(function: Any = None, /, *, suspend: bool = True) -> Any:
    """Mark an agent's function to be run again after a crash, a deploy or a long wait, with its steps from the log.

    With `suspend=False` it stays in memory while it waits.
    """
    if function is None:
        return partial(durable, suspend=suspend)
    if not callable(function):
        raise UsageError(f"anya2a.durable marks a function, and this is a {type(function).__name__}.")
    marked = function if inspect.isfunction(function) else update_wrapper(partial(function), function)
    setattr(marked, _MARK, Durability(suspend))
    return marked


def durability_of(function: object) -> Durability | None:
    found = getattr(function, _MARK, None) or getattr(type(function).__call__, _MARK, None)
    return found or (durability_of(function.func) if isinstance(function, partial) else None)


@dataclass(frozen=True)
class Step(Generic[P, T]):
    """A function with the options for running it as a step. Calling it calls the function."""

    function: Callable[P, T]
    name: str | None = None
    key: object = None
    retry: Retry | None = None
    retry_on: type[Exception] | tuple[type[Exception], ...] = Exception
    timeout: float | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Step[..., T]":
        return self if instance is None else replace(self, function=self.function.__get__(instance, owner))


@overload
def step(
    function: Callable[P, T],
    /,
    *,
    name: str | None = None,
    key: object = None,
    retry: int | Retry | None = None,
    retry_on: type[Exception] | tuple[type[Exception], ...] | None = None,
    timeout: float | None = None,
) -> Callable[P, T]: ...
@overload
def step(
    *,
    name: str | None = None,
    key: object = None,
    retry: int | Retry | None = None,
    retry_on: type[Exception] | tuple[type[Exception], ...] | None = None,
    timeout: float | None = None,
) -> Callable[[F], F]: ...
def step(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    key: object = None,
    retry: int | Retry | None = None,
    retry_on: type[Exception] | tuple[type[Exception], ...] | None = None,
    timeout: float | None = None,
) -> Any:
    """Give a function options for `turn.step` and `turn.once`. It also works as a decorator.

    The step is known by `name` in place of the function's, and by `key` in place of its arguments. After an exception
    of `retry_on` it is tried again, `retry` times or by that policy. Each attempt may take `timeout` seconds.
    """
    if function is None:
        return partial(step, name=name, key=key, retry=retry, retry_on=retry_on, timeout=timeout)
    if not isinstance(retry, int | Retry | None):
        raise UsageError("retry must be a number of retries, or an anya2a.Retry.")
    check_seconds("timeout", timeout)
    policy = Retry(count=retry) if isinstance(retry, int) else retry
    given: dict[str, Any] = {"name": name, "key": key, "retry": policy, "retry_on": retry_on, "timeout": timeout}
    return replace(as_step(function), **{option: value for option, value in given.items() if value is not None})


def as_step(function: Callable[..., Any]) -> Step[..., Any]:
    if inspect.iscoroutine(function):
        function.close()
        raise UsageError("Give a step its function and then the arguments, as in turn.step(fetch, url).")
    if not callable(function):
        raise UsageError(f"A step is a function, not a {type(function).__name__}: write turn.step(fetch, url).")
    return function if isinstance(function, Step) else Step(function)


def check_seconds(what: str, seconds: float | None) -> None:
    if seconds is not None and not (isinstance(seconds, int | float) and math.isfinite(seconds) and seconds < 1e10):
        raise UsageError(f"{what} must be a number of seconds.")
