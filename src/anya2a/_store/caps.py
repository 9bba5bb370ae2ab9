"""Limits on running turns. They are counted in the transaction that starts one, so they hold across processes."""

from collections.abc import Sequence

from anya2a._model.stored import Cap, read_principal
from anya2a._store.drivers.connector import Connector, Locking, T, Work


def under(caps: Sequence[Cap], work: Work[T]) -> Work[T]:
    """Work that calls `reached`. Those with a cap in common take turns."""
    return Locking([f"{cap.of} {cap.name}" for cap in caps], work) if caps else work


def reached(db: Connector, caps: Sequence[Cap]) -> Cap | None:
    return next((cap for cap in caps if _running(db, cap) >= cap.most), None)


def _running(db: Connector, cap: Cap) -> int:
    keys = {"name": cap.name, "now": db.now()}
    if cap.of != "group":
        return int(db.run(f"running_of_{cap.of}", keys).fetchone()[0])
    return sum(
        count for rights, count in db.run("running_by_rights", keys) if cap.name in read_principal(rights).groups
    )
