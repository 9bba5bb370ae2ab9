"""From a token's claims to the names of an account and its groups.

A name belongs to the issuer with the longest prefix that it begins with. So no issuer can name another's account or
group, unless the config gives both the same prefix.
"""

from collections.abc import Sequence
from typing import Any

from anya2a._model.access import LOCAL
from anya2a._model.ids import is_owner


class Names:
    def __init__(self, prefix: str, all_prefixes: Sequence[str], groups_claim: str | None) -> None:
        self._prefix = prefix
        self._longer = tuple(each for each in all_prefixes if len(each) > len(prefix))
        self._groups_claim = groups_claim

    def account(self, sub: object) -> str | None:
        name = self._own(sub)
        return None if name == LOCAL else name

    def groups(self, claims: dict[str, Any]) -> tuple[str, ...]:
        """Sorted, so that a refreshed token gives the same principal. What cannot be a name is left out."""
        stated = _claim_at(claims, self._groups_claim) if self._groups_claim else None
        listed = stated if isinstance(stated, list) else [stated]
        # Keycloak writes a group as its path, from a leading slash.
        names = {self._own(each.removeprefix("/")) for each in listed if isinstance(each, str)}
        return tuple(sorted(filter(None, names)))

    def _own(self, stated: object) -> str | None:
        name = f"{self._prefix}{stated}"
        return name if is_owner(stated) and is_owner(name) and not name.startswith(self._longer) else None


def _claim_at(claims: Any, path: str) -> Any:
    """A dot may be part of a key, as in a URL, or may lead into an object. The longest key that fits is taken."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    key = max((key for key in claims if path.startswith(f"{key}.")), key=len, default=None)
    return None if key is None else _claim_at(claims[key], path[len(key) + 1 :])
