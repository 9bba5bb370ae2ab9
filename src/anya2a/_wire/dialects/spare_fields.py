"""What a dialect has no field for travels in `metadata.anya2a`, and is restored on the way back.

Unknown fields travel there too, under the dialect that they came in, and return to their place only in
that dialect: some readers of the others refuse any key they do not know.
"""

from anya2a._model.content import OWN_KEY, Metadata
from anya2a._wire.dialects.fields import UNKNOWN, Json, Malformed, camel

_NOTHING: Json = {}


def read_metadata(fields: Json, dialect: str, *spare_keys: str) -> tuple[Metadata | None, Json]:
    """An object's metadata, and the values of `spare_keys` taken out of it."""
    metadata = fields.get("metadata")
    if metadata is not None and type(metadata) is not dict:
        raise Malformed("metadata must be an object")
    if UNKNOWN not in fields and (not metadata or OWN_KEY not in metadata):
        return metadata or None, _NOTHING
    own = _own(metadata)
    spare = {key: own.pop(key) for key in spare_keys if key in own}
    if UNKNOWN in fields:
        own["unknown"] = {**_unknown(own), dialect: fields[UNKNOWN]}
    return _with_own(metadata, own), spare


def write_metadata(
    out: Json, metadata: Metadata | None, dialect: str, known: frozenset[str], spare: Json | None = None
) -> Json:
    """Finish an object with its metadata, the values that it has no field for, and its unknown fields."""
    if spare or (metadata and OWN_KEY in metadata):
        own = _own(metadata)
        unknown = _unknown(own)
        own.pop("unknown", None)
        if type(restored := unknown.pop(dialect, None)) is dict:
            # A caller can write this metadata itself, so it must never set a field that has a meaning.
            out.update({key: value for key, value in restored.items() if camel(key) not in known})
        if unknown:
            own["unknown"] = unknown
        metadata = _with_own(metadata, {**own, **(spare or {})})
    if metadata:
        out["metadata"] = metadata
    return out


def _own(metadata: Metadata | None) -> Json:
    own = metadata.get(OWN_KEY) if metadata else None
    return dict(own) if type(own) is dict else {}


def _unknown(own: Json) -> Json:
    unknown = own.get("unknown")
    return dict(unknown) if type(unknown) is dict else {}


def _with_own(metadata: Metadata | None, own: Json) -> Metadata | None:
    rest = {key: value for key, value in (metadata or {}).items() if key != OWN_KEY}
    return {**rest, OWN_KEY: own} if own else rest or None
