"""What a retry has from the task that failed. Unlike a replay's steps, these are used in any order or not at all."""

from anya2a._model.steps import Entry, Kept


class KeptSteps:
    def __init__(self, kept: list[Kept]) -> None:
        self._kept = {each.key: each for each in kept}
        self._onces = {each.key: each for each in kept if each.kind == "once"}

    def take(self, step: Entry) -> Kept | None:
        key = step.key
        if key not in self._kept and step.kind == "once":
            key = next((each.key for each in self._onces.values() if each.given and each.name == step.name), key)
        self._onces.pop(key, None)
        return self._kept.pop(key, None)

    def unreached_once(self) -> Kept | None:
        """While there is one, a `once` that is not among them may be the same work in another form."""
        return next(iter(self._onces.values()), None)

    def objection(self, step: Entry, kept: Kept) -> str:
        return (
            f"The retry was stopped before the once {step.name!r}, which may repeat the failed task's once"
            f" {kept.name!r} with another name or other arguments. Whoever holds the log can give `anya2a tasks retry`"
            f" this task's id, with --rerun {kept.id} to run it or --result {kept.id}=JSON to give its result."
        )
