-- The tasks are copied to a new table, because SQLite before 3.35 cannot drop a column.

ALTER TABLE tasks RENAME TO tasks_1;

CREATE TABLE tasks (
    id          TEXT NOT NULL PRIMARY KEY,
    owner       TEXT NOT NULL,
    agent       TEXT NOT NULL,
    context_id  TEXT NOT NULL,
    name        TEXT,              -- an id that the caller chose, while it points here
    definition  TEXT NOT NULL,     -- the agent's address or code, as the process that last ran the task had it
    project     TEXT NOT NULL,     -- where that agent is configured. Empty until a gateway with the definition starts
    rights      BLOB,              -- the principal that sent the newest turn's message
    parent      TEXT,              -- the task whose turn made this one
    root        TEXT,              -- the first of its ancestors
    depth       INTEGER NOT NULL,  -- the agents that the request has passed through, with this one
    phase       TEXT NOT NULL,     -- queued, running, suspended or ended
    state       TEXT NOT NULL,     -- of the newest status event
    updated     INTEGER NOT NULL,  -- of the newest status event
    started     INTEGER NOT NULL,  -- when the newest turn was accepted
    turn        INTEGER NOT NULL,  -- the number of the event that began it
    opening     INTEGER NOT NULL,  -- the event after which the reply to the newest message begins
    question    TEXT,              -- the id of the question that is open
    place       INTEGER,           -- in its context's line, if its agent runs a context's turns in order
    due         INTEGER,           -- when a queued turn that no process holds is given up
    holder      TEXT,              -- the process that runs the turn, or is about to
    epoch       INTEGER NOT NULL,  -- rises with each new holder, and fences out the old one
    saved       BLOB,              -- the backend's own values
    durable     BLOB,              -- if the newest turn can be replayed, what that needs besides its steps
    wake        INTEGER,           -- when a durable turn that no process holds is to go on
    deadline    INTEGER,           -- when the newest turn fails, if its parent's time runs out then
    crashes     INTEGER NOT NULL DEFAULT 0,  -- the holders that have died since the turn last finished a step
    usage       BLOB,              -- the counts that its agent reported for the newest turn
    cause       TEXT               -- the traceback of its failure, for the operator
);

INSERT INTO tasks (
    id, owner, agent, context_id, name, definition, project, depth, phase, state, updated, started, turn, opening,
    question, due, holder, epoch, saved
)
SELECT id, owner, agent, context_id, name, definition, '', 1,
       CASE WHEN state IN ('completed', 'failed', 'canceled', 'rejected') THEN 'ended'
            WHEN state IN ('input-required', 'auth-required') THEN 'suspended'
            WHEN holder LIKE 'offer %' THEN 'queued'
            ELSE 'running' END,
       state, updated, started, turn, turn + 1,
       CASE WHEN state IN ('input-required', 'auth-required')
            THEN CAST((SELECT max(last_event) FROM events WHERE task_id = tasks_1.id) AS VARCHAR) END,
       CASE WHEN holder LIKE 'offer %' THEN started + 10000 END,
       CASE WHEN holder NOT LIKE 'offer %' THEN holder END,
       epoch, saved
FROM tasks_1;

-- What is addressed to a task, until its holder takes it. Only the holder may append to a task's events.
CREATE TABLE inbox (
    task_id   TEXT NOT NULL,
    kind      TEXT NOT NULL,  -- answer or cancel
    question  TEXT,           -- the one that an answer is for
    body      BLOB,           -- an answer's send
    PRIMARY KEY (task_id, kind)
);
INSERT INTO inbox (task_id, kind, question, body)
SELECT tasks.id, 'answer', question, answer FROM tasks_1 JOIN tasks ON tasks.id = tasks_1.id WHERE answer IS NOT NULL;
INSERT INTO inbox (task_id, kind)
SELECT tasks.id, 'cancel' FROM tasks_1 JOIN tasks ON tasks.id = tasks_1.id WHERE cancel = 1 AND phase <> 'ended';

-- What a function has done, for its replay. They are not events, so they use up no reader's cursor.
CREATE TABLE steps (
    task_id  TEXT NOT NULL,
    turn     INTEGER NOT NULL,  -- as in tasks, or 0 for the one row of what a retry took over
    key      TEXT NOT NULL,     -- the same in all the entries of a step
    kind     TEXT NOT NULL,     -- step, once, call, ask, sleep or note
    name     TEXT NOT NULL,
    state    TEXT NOT NULL,     -- begun, done, failed or canceled
    began    INTEGER NOT NULL,
    body     BLOB,
    usage    BLOB,
    number   INTEGER NOT NULL,  -- from 1 in each turn, in the order of commits
    at       INTEGER NOT NULL,
    PRIMARY KEY (task_id, turn, number)
);

-- The idempotency keys of accepted messages. They last as long as their tasks.
CREATE TABLE sends (
    digest       TEXT NOT NULL PRIMARY KEY,  -- of the owner, the agent and the key
    fingerprint  TEXT NOT NULL,              -- of the message
    task_id      TEXT NOT NULL,
    question     TEXT                        -- the one that the message answered
) WITHOUT ROWID;
CREATE INDEX sends_by_task ON sends (task_id);

-- Where a chat goes on from a reply. Chat clients send no id, so a reply is known by its text and the history before it.
CREATE TABLE chats (
    digest    TEXT NOT NULL,     -- of the sender, the agent and the reply
    task_id   TEXT NOT NULL,
    question  TEXT NOT NULL,     -- the one that the reply ends in, or empty
    taken     INTEGER NOT NULL,  -- a message has gone on from it
    marks     TEXT NOT NULL,     -- hashes of the history, as JSON
    PRIMARY KEY (digest, task_id, question)
);
CREATE INDEX chats_by_task ON chats (task_id);
INSERT INTO chats (digest, task_id, question, taken, marks)
SELECT chat, tasks.id, coalesce(question, ''), 0, '[]' FROM tasks_1 JOIN tasks ON tasks.id = tasks_1.id
WHERE chat IS NOT NULL;

DROP TABLE tasks_1;

CREATE INDEX tasks_by_owner ON tasks (owner, updated);
CREATE INDEX tasks_by_agent ON tasks (owner, agent, updated);
CREATE INDEX tasks_by_context ON tasks (context_id);
CREATE UNIQUE INDEX tasks_by_name ON tasks (owner, agent, name) WHERE name IS NOT NULL;
CREATE INDEX tasks_by_holder ON tasks (holder, owner, agent) WHERE holder IS NOT NULL;
CREATE INDEX tasks_by_due ON tasks (due) WHERE due IS NOT NULL;
CREATE INDEX tasks_by_wake ON tasks (wake, id) WHERE wake IS NOT NULL;
CREATE INDEX tasks_by_root ON tasks (root, parent) WHERE root IS NOT NULL;
CREATE INDEX tasks_in_line ON tasks (context_id, owner, agent, place) WHERE place IS NOT NULL;
CREATE INDEX tasks_suspended ON tasks (agent, updated) WHERE phase = 'suspended';
CREATE INDEX tasks_ended ON tasks (agent, updated) WHERE phase = 'ended';
-- A task that is held until it completes never enters this one.
CREATE INDEX tasks_by_state ON tasks (state, updated, id, owner, agent) WHERE holder IS NULL AND state <> 'completed';
CREATE INDEX tasks_without_project ON tasks (agent, definition) WHERE project = '';

-- 0 for any events, 1 for artifacts alone, and 2 for one large send.
ALTER TABLE events RENAME COLUMN artifacts_only TO holds;

-- Digests of a webhook's host with its port, and of that with its path. Deliveries are shared out by them.
ALTER TABLE webhooks ADD COLUMN host TEXT NOT NULL DEFAULT '';
ALTER TABLE webhooks ADD COLUMN receiver TEXT NOT NULL DEFAULT '';

-- The key's groups, as JSON.
ALTER TABLE api_keys ADD COLUMN member_of BLOB;

-- Who did what. It holds no content and no secret. `_model/audit.py` explains the columns.
CREATE TABLE audit (
    id       TEXT NOT NULL PRIMARY KEY,  -- in order of time
    at       INTEGER NOT NULL,
    account  TEXT NOT NULL,
    key      TEXT NOT NULL,
    address  TEXT NOT NULL,
    action   TEXT NOT NULL,
    agent    TEXT NOT NULL,
    subject  TEXT NOT NULL,
    owner    TEXT NOT NULL,
    refused  TEXT NOT NULL,
    times    INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX audit_refusals ON audit (id) WHERE refused <> '';
CREATE INDEX audit_by_subject ON audit (subject, id);
CREATE INDEX audit_by_account ON audit (account, id);
CREATE INDEX audit_by_owner ON audit (owner, id) WHERE owner <> account;

-- What a search finds tasks by. It is filled only when someone searches, and can be made again from the other tables.
CREATE TABLE words (
    number   INTEGER NOT NULL PRIMARY KEY,  -- in order of the tasks' last changes
    task_id  TEXT NOT NULL UNIQUE,
    version  TEXT NOT NULL,                 -- of the task, when it was read
    terms    TEXT NOT NULL                  -- as `_model/words.py` makes them, with spaces between
);
{word_index};
