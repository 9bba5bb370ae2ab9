"""Which of our variables a program that we run is given."""

import re
from collections.abc import Mapping

#: What any program needs to find its files, its login and the network.
_ORDINARY = (
    "PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|LANG|LC_.*|XDG_.*|DBUS_SESSION_BUS_ADDRESS|(HTTPS?|ALL|NO)_PROXY"
    "|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|SYSTEMROOT|COMSPEC|PATHEXT|USERPROFILE|(LOCAL)?APPDATA|TE?MP"
)


def passed_on(ours: Mapping[str, str], its_own: str = "") -> dict[str, str]:
    """The ordinary variables, and those that the pattern `its_own` matches. The others may be anyone's secrets."""
    passed = re.compile(f"{_ORDINARY}|{its_own}", re.IGNORECASE)
    return {name: ours[name] for name in ours if passed.fullmatch(name)}
