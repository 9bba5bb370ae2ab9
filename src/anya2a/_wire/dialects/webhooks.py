"""Push notification configs in each dialect. They are read by shape, and written as the dialect spells them."""

from typing import Any

from msgspec.structs import replace

from anya2a._model.webhook import Webhook
from anya2a._wire.call import Call, Op
from anya2a._wire.dialects.fields import Json, Malformed, present, read_id, read_object, read_string, read_strings

_CONFIG = frozenset({"id", "url", "token", "authentication", "taskId"})
_AUTHENTICATION = frozenset({"scheme", "schemes", "credentials"})
_PARAMS = _CONFIG | {"config", "configId", "pushNotificationConfig", "pushNotificationConfigId"}
_MAX_FIELD = 4096  # Each goes in a request line or a header, and servers commonly allow 8 KiB for one.


def read_webhook(value: Any, version: str) -> Webhook:
    fields = read_object(value, "a push notification config", _CONFIG)
    stated = fields.get("authentication")
    authentication = {} if stated is None else read_object(stated, "authentication", _AUTHENTICATION)
    scheme = read_string(authentication, "scheme") or next(iter(read_strings(authentication, "schemes")), None)
    url, token = read_string(fields, "url"), read_string(fields, "token")
    credentials = read_string(authentication, "credentials")
    if url is None:
        raise Malformed("a push notification config needs a url")
    for name, text in (("url", url), ("token", token), ("scheme", scheme), ("credentials", credentials)):
        if text and not (len(text) <= _MAX_FIELD and text.isascii() and text.isprintable()):
            raise Malformed(f"a push notification config's {name} must be at most {_MAX_FIELD} ASCII characters")
    config_id = read_id(fields, "id") or ""
    return Webhook(url, config_id, token=token, scheme=scheme, credentials=credentials, version=version)


def read_call(op: Op, params: Any, version: str) -> Call:
    fields = read_object(params, "params", _PARAMS)
    # Only 1.0, and the routes of REST, keep `id` for the config. Elsewhere it is the task's.
    stated_task = read_id(fields, "taskId")
    task_id = stated_task or (read_id(fields, "id") if version != "1.0" else None)
    if task_id is None:
        raise Malformed("the task's id is required")
    config_id = read_id(fields, "pushNotificationConfigId") or read_id(fields, "configId")
    if op is not Op.SET_WEBHOOK:
        config_id = config_id or (read_id(fields, "id") if stated_task else None)
        if op is Op.DELETE_WEBHOOK and config_id is None:
            raise Malformed("the push notification config's id is required")
        return Call(op, task_id, webhook=Webhook("", config_id or ""))
    holder = read_object(fields["config"], "config", _PARAMS) if fields.get("config") else fields
    webhook = read_webhook(holder.get("pushNotificationConfig") or holder, version)
    return Call(op, task_id, webhook=replace(webhook, id=webhook.id or config_id or ""))


def write_webhook(webhook: Webhook, shapes: str) -> Json:
    config = present(id=webhook.id if shapes != "0.1" else None, url=webhook.url, token=webhook.token)
    if webhook.scheme or webhook.credentials:
        name = webhook.scheme or "Bearer"
        scheme: Json = {"scheme": name} if shapes == "1.0" else {"schemes": [name]}
        config["authentication"] = scheme | present(credentials=webhook.credentials)
    if shapes == "1.0":
        return {"taskId": webhook.task_id, **config}
    if shapes == "0.3-rest":
        name = f"tasks/{webhook.task_id}/pushNotificationConfigs/{webhook.id}"
        return {"name": name, "pushNotificationConfig": config}
    return {"id" if shapes == "0.1" else "taskId": webhook.task_id, "pushNotificationConfig": config}


def write_result(result: Webhook | list[Webhook] | None, shapes: str) -> Any:
    if isinstance(result, Webhook):
        return write_webhook(result, shapes)
    if result is None:
        return None if shapes == "0.3" else {}
    configs = [write_webhook(each, shapes) for each in result]
    return configs if shapes == "0.3" else {"configs": configs}
