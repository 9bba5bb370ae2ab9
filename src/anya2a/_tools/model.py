"""An LLM behind an OpenAI-compatible endpoint. No error that leaves this module holds the key."""

import inspect
import os
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from anya2a._model import origin
from anya2a._model.errors import Error, Refused, Timeout, Unreachable, UsageError
from anya2a._model.hosts import is_protected, is_valid_url
from anya2a._model.usage import usage_in
from anya2a._tools.objections import objections_in, without
from anya2a._tools.response import Response

_OPENAI = "https://api.openai.com/v1"
_OUR_OPTIONS = {"model", "messages", "tools", "stream"}
#: Characters of an endpoint's error that are repeated. A proxy may answer with a whole page.
_MAX_DETAIL = 500
#: OpenAI's limit. Other endpoints take more, so it is theirs to refuse.
_MAX_TOOLS = 128
_COUNTS = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}
_NO_KEY = "It needs a key. OPENAI_API_KEY goes only to OpenAI, or to the endpoint in OPENAI_BASE_URL."


class KeyRefused(Refused):
    """The model's endpoint answered HTTP 401."""

    _plain = "The agent's model refused its key. The gateway's operator sets that with envVar, in the model's config."


class CutOff(Error):
    """The model stopped before the end of its answer."""

    _plain = "The answer was cut off before its end."


class Model:
    def __init__(
        self,
        name: str,
        base_url: str | None,
        api_key: str | None,
        options: Mapping[str, Any],
        *,
        allow_http: bool,
        proxy: str | None = None,
    ) -> None:
        try:
            import openai
        except ImportError as error:
            raise UsageError("Talking to a model needs an extra: pip install 'anya2a[openai]'") from error
        _check_options(options)
        usual = os.environ.get("OPENAI_BASE_URL")
        named, base_url = bool(base_url), base_url or usual or None
        if api_key is None and (not named or (base_url or "").rstrip("/") == (usual or _OPENAI).rstrip("/")):
            api_key = os.environ.get("OPENAI_API_KEY")
        self._key = (api_key or "").strip()
        if not (self._key or base_url):
            raise UsageError("Set OPENAI_API_KEY, or give the URL of an endpoint that needs no key.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError("The model's key has a character that cannot be sent in a header.")
        if base_url and not is_valid_url(base_url):
            raise UsageError("Write the model's URL as in http://127.0.0.1:8080/v1.")
        if base_url and not (allow_http or is_protected(base_url)):
            raise UsageError(
                f"The model {name} is on another machine, so it needs https://. To send in the clear anyway, use"
                " --allow-http or allow_http=True."
            )
        self._name, self._options = name, dict(options)
        self._objections: frozenset[str] = frozenset()
        # The client insists on a key, and would take OPENAI_API_KEY. It sends none if each request omits the header.
        http = openai.DefaultAsyncHttpxClient(proxy=proxy) if proxy else None
        client = self._client = openai.AsyncOpenAI(base_url=base_url, api_key=self._key or "none", http_client=http)
        if named:  # The OPENAI_* variables are for the endpoint that they name, and the client cannot be told so.
            client.organization = client.project = client.admin_api_key = client.webhook_secret = None
            client._custom_headers = {}  # noqa: SLF001 - a test shows that it works.
        headers = options.get("extra_headers") or {}
        if not self._key and "authorization" not in map(str.lower, headers):
            self._options["extra_headers"] = {**headers, "Authorization": openai.omit}
        # The client takes only OpenAI's own fields as keywords. Other endpoints have more, such as top_k.
        known = inspect.signature(self._client.chat.completions.create).parameters
        if others := {key: self._options.pop(key) for key in options if key not in known}:
            self._options["extra_body"] = {**others, **(options.get("extra_body") or {})}

    async def aclose(self) -> None:
        await self._client.close()

    async def respond(
        self, response: Response, messages: list[dict[str, Any]], tools: list[dict[str, Any]], *, may_call: bool
    ) -> AsyncGenerator[str]:
        """Fills `response`, and gives its text as it comes."""
        import openai

        if self._client.is_closed():
            raise UsageError("This conversation is closed.")
        request = {**self._options, "model": self._name, "stream": True}
        if depth := origin.depth_here(os.environ):  # The endpoint may be a gateway, even the one that runs this turn.
            request["extra_headers"] = {**(request.get("extra_headers") or {}), origin.DEPTH_HEADER: str(depth)}
        if tools:
            request |= {"tools": tools} if may_call else {"tools": tools, "tool_choice": "none"}
        try:
            async with await self._begin(request, messages) as chunks:
                async for chunk in chunks:
                    if counts := usage_in({"usage": chunk.usage and dict(chunk.usage)}):
                        response.usage = {ours: counts[key] for key, ours in _COUNTS.items() if key in counts}
                    if chunk.choices and (text := response.add(chunk.choices[0].to_dict(warnings=False))):
                        yield text
        except openai.OpenAIError as error:
            raise self._translated(error, len(tools)) from None  # The cause may quote the key.
        except (ValueError, AttributeError, TypeError, KeyError):  # The client checks neither JSON nor its shape.
            response.begun = False
        if not response.begun:
            raise Error(f"{self._who} did not answer with a stream of chat completions. Check its URL.")
        if text := response.rest():
            yield text

    def check_whole(self, response: Response) -> None:
        if response.cut_off:
            raise CutOff(f"{self._who} was cut off before the end of its answer: {response.cut_off}.")

    async def _begin(self, request: dict[str, Any], messages: list[dict[str, Any]]) -> Any:
        """The history goes as it is, less what this endpoint has objected to."""
        import openai

        objections = self._objections
        while True:
            try:
                chunks = await self._client.chat.completions.create(**request, messages=without(objections, messages))
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if not (more := objections_in(str(error.body), messages) - objections):
                    raise
                objections = objections | more
            else:
                self._objections = objections
                return chunks

    @property
    def _who(self) -> str:
        return f"The model {self._name} at {self._client.base_url.netloc.decode()}"

    def _translated(self, error: Exception, tools: int) -> Error:
        import openai

        if isinstance(error, openai.APITimeoutError):
            return Timeout(f"{self._who} timed out.")
        if isinstance(error, openai.APIConnectionError):
            return Unreachable(f"{self._who} could not be reached, or the connection broke.")
        if isinstance(error, openai.AuthenticationError):  # OpenAI's own words quote part of the key.
            return KeyRefused(f"{self._who} answered HTTP 401. {'Check its key.' if self._key else _NO_KEY}")
        body = getattr(error, "body", None)
        detail = str(body["message"] if isinstance(body, dict) and "message" in body else body or error)
        detail = (detail.replace(self._key, "***") if self._key else detail)[:_MAX_DETAIL]
        if not isinstance(error, openai.APIStatusError):
            return Error(f"{self._who} failed: {detail}")
        if error.status_code == 400 and tools > _MAX_TOOLS:
            advice = f"OpenAI takes {_MAX_TOOLS} at most. Name fewer agents, or filter their skills."
            return UsageError(f"{self._who} refused a request with {tools} tools. {advice} It said: {detail}")
        kind = {403: Refused, 429: Refused, 502: Unreachable, 503: Unreachable, 504: Timeout}.get(error.status_code)
        return (kind or Error)(f"{self._who} answered HTTP {error.status_code}: {detail}")


def _check_options(options: Mapping[str, Any]) -> None:
    for key in ("extra_body", "extra_headers", "extra_query"):
        if not isinstance(options.get(key) or {}, Mapping):
            raise UsageError(f"In options, {key} must be an object.")
    if isinstance(options.get("timeout"), str | list | dict):
        raise UsageError("In options, timeout must be a number of seconds.")
    if taken := {*options, *(options.get("extra_body") or ())} & _OUR_OPTIONS:
        raise UsageError(f"options cannot set {min(taken)}, since the conversation does.")
