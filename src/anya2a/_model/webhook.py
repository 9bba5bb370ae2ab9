"""Where a caller wants a task's events posted. The protocol calls it a push notification config.

The log stores this struct as JSON, so its field names are part of the database format.
"""

from anya2a._model.content import Value


class Webhook(Value, frozen=True):
    url: str
    id: str = ""
    token: str | None = None
    #: For the Authorization header.
    scheme: str | None = None
    credentials: str | None = None
    #: The version of A2A that it was registered in, and so is posted in.
    version: str = "1.0"
    #: The task's id as the caller knows it.
    task_id: str = ""

    def __repr__(self) -> str:
        return "Webhook(...)"  # It holds secrets.
