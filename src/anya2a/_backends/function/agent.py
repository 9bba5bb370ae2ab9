"""A Python function as an agent."""

import inspect
from pathlib import Path

from anya2a._backends.durable.marks import durability_of
from anya2a._backends.function.targets import GENERIC_NAMES, Function, Servable, load_function, name_of
from anya2a._model.card import Capabilities, Card, simple_card
from anya2a._model.errors import FAILED, Error, Failure, UsageError, is_cut_off_once
from anya2a._model.interfaces import Agent, BackendTurn, Traits
from anya2a._model.settings import Place, Provider, Text


class PythonProvider(Provider, frozen=True, kw_only=True, tag="python"):
    traits = Traits(in_order=True, has_steps=True)

    target: Text
    description: str | None = None

    def definition(self, folder: Path) -> list[object]:
        return ["python", self.target, str(folder)]


def imported_agent(provider: PythonProvider, place: Place) -> Agent:
    function = load_function(provider.target, place.folder)
    return FunctionAgent(function, provider.description, name_of(provider.target), apart=place.own_process)


class FunctionAgent(Agent):
    advice = "To have it carry on instead, mark its function with @anya2a.durable."

    def __init__(
        self, served: Servable, description: str | None = None, known_as: str | None = None, *, apart: bool = False
    ) -> None:
        """`known_as` names the card if the function's own name says nothing. `Running` explains `apart`."""
        # A config's schema needs this module, and not these.
        from anya2a._backends.frameworks.adapt import as_function
        from anya2a._backends.function.running import Running

        function: Function = as_function(served)
        name = getattr(function, "__name__", type(function).__name__)
        try:
            inspect.signature(function).bind(None)
        except (TypeError, ValueError):
            raise UsageError(
                f"{name} cannot be an agent. It must be a function that takes one argument, the turn."
            ) from None
        name = known_as if known_as and name in GENERIC_NAMES else name
        self._card = simple_card(name, description or inspect.getdoc(function) or f"The Python function {name}.")
        durability = durability_of(function)
        self._running = Running(function, name, durability, apart=apart)
        self.durable = durability is not None

    async def card(self) -> Card:
        return self._card

    async def capabilities(self) -> Capabilities:
        firm = self._running.is_async
        return Capabilities(True, questions=True, durable_resume=self.durable, cancel="firm" if firm else "advisory")

    async def run(self, turn: BackendTurn) -> None:
        try:
            await self._running.run(turn)
        except Error as error:
            if is_cut_off_once(error):
                raise Failure(error.message) from error
            # It is about some call that the function made. Passed on, it would be taken for news of this one.
            raise Failure(FAILED) from error
