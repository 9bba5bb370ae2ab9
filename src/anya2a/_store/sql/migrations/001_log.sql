-- Times are milliseconds since 1970, UTC. BLOBs hold UTF-8 JSON. The PostgreSQL connector translates the types.

CREATE TABLE tasks (
    id          TEXT NOT NULL PRIMARY KEY,
    owner       TEXT NOT NULL,
    agent       TEXT NOT NULL,
    context_id  TEXT NOT NULL,
    name        TEXT,              -- an id that the caller chose, while it points here
    definition  TEXT NOT NULL,     -- only a process with this definition of the agent may resume the task
    state       TEXT NOT NULL,     -- of the newest status event
    updated     INTEGER NOT NULL,  -- of the newest status event
    started     INTEGER NOT NULL,  -- when the newest turn began
    turn        INTEGER NOT NULL,  -- the number of the event that began it
    holder      TEXT,              -- the process running that turn, or 'offer …' until one takes it, or NULL
    epoch       INTEGER NOT NULL,  -- rises with each new holder, and fences out the old one
    cancel      INTEGER NOT NULL DEFAULT 0,
    answer      BLOB,              -- a send waiting for the holder, which alone may append it
    saved       BLOB,              -- the backend's own values
    chat        TEXT               -- a digest of the chat history that this task ends, until one continues it
);
CREATE INDEX tasks_by_owner ON tasks (owner, updated);
CREATE INDEX tasks_by_agent ON tasks (owner, agent, updated);
CREATE INDEX tasks_by_context ON tasks (context_id);
CREATE INDEX tasks_by_holder ON tasks (holder) WHERE holder IS NOT NULL;
CREATE UNIQUE INDEX tasks_by_name ON tasks (owner, agent, name) WHERE name IS NOT NULL;
CREATE INDEX tasks_by_chat ON tasks (chat) WHERE chat IS NOT NULL;

-- One row per append: an array of the task's events, numbered up to last_event without gaps.
CREATE TABLE events (
    task_id         TEXT NOT NULL,
    last_event      INTEGER NOT NULL,
    at              INTEGER NOT NULL,
    artifacts_only  INTEGER NOT NULL,
    body            BLOB NOT NULL,
    PRIMARY KEY (task_id, last_event)
);

-- A context has a row once a caller has named it or a backend has saved something for it.
CREATE TABLE contexts (
    id            TEXT NOT NULL,
    owner         TEXT NOT NULL,
    agent         TEXT NOT NULL,
    conversation  TEXT NOT NULL,   -- unique across owners, agents and databases
    saved         BLOB,
    PRIMARY KEY (id, owner, agent)
) WITHOUT ROWID;

-- One lease covers all the turns of a process, so renewing costs the same however many run.
CREATE TABLE leases (
    holder   TEXT NOT NULL PRIMARY KEY,
    expires  INTEGER NOT NULL
) WITHOUT ROWID;

-- How many tasks there are, so that a listing need not count them. Each replica writes to a slot of its own, which keeps
-- them from queueing on one row. Only the sum over the slots means anything.
CREATE TABLE counts (
    owner  TEXT NOT NULL,
    agent  TEXT NOT NULL,
    slot   INTEGER NOT NULL,
    tasks  INTEGER NOT NULL,
    PRIMARY KEY (owner, agent, slot)
) WITHOUT ROWID;

CREATE TABLE webhooks (
    task_id    TEXT NOT NULL,
    id         TEXT NOT NULL,
    owner      TEXT NOT NULL,
    body       BLOB NOT NULL,
    opening    INTEGER NOT NULL,  -- the event at which it was registered
    delivered  INTEGER NOT NULL,  -- the last event that its receiver took
    failures   INTEGER NOT NULL,  -- in a row
    due        INTEGER,           -- when a process may next post to it, or NULL when it is done with
    PRIMARY KEY (task_id, id)
);
CREATE INDEX webhooks_by_due ON webhooks (due) WHERE due IS NOT NULL;

CREATE TABLE personas (
    id     TEXT NOT NULL PRIMARY KEY,
    owner  TEXT NOT NULL,
    body   BLOB NOT NULL
);
CREATE INDEX personas_by_owner ON personas (owner, id);

CREATE TABLE api_keys (
    id       TEXT NOT NULL PRIMARY KEY,
    owner    TEXT NOT NULL,
    hash     TEXT NOT NULL UNIQUE,  -- SHA-256 of the key, in hex
    created  INTEGER NOT NULL,
    expires  INTEGER,
    revoked  INTEGER
);
