"""Which proxy a URL is reached through."""

import urllib.request
from collections.abc import Mapping

from yarl import URL

from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_loopback


def proxy_for(url: URL, variables: Mapping[str, str], *schemes: str) -> str | None:
    """The one that the variables name for the first of `schemes` or the URL's, or else the system's."""
    # Sorted, so that the lower-case spelling wins, as it does in curl and urllib.
    named = {name[:-6].lower(): variables[name] for name in sorted(variables) if name.lower().endswith("_proxy")}
    proxies, host = named or urllib.request.getproxies(), f"{url.host}:{url.port}"
    proxy = next(filter(None, map(proxies.get, (*schemes, url.scheme, "all"))), None)
    if not proxy or is_loopback(url.host or ""):
        return None
    if urllib.request.proxy_bypass_environment(host, named) if named else urllib.request.proxy_bypass(host):  # type: ignore[attr-defined]
        return None
    if "://" in proxy and not proxy.lower().startswith("http"):
        raise UsageError("The proxy variables name a proxy that is not HTTP. SOCKS is not supported.", unsent=True)
    return proxy if "://" in proxy else f"http://{proxy}"
