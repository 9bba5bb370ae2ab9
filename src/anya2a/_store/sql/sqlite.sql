-- What queries.sql leaves to each database, and the connector's own queries.

-- name: by_context
INDEXED BY tasks_by_context

-- name: tasks_of_context
tasks {by_context}

-- name: by_place
INDEXED BY tasks_in_line

-- name: by_owner
INDEXED BY tasks_by_owner

-- name: by_agent
INDEXED BY tasks_by_agent

-- name: by_holder
INDEXED BY tasks_by_holder

-- name: by_state
INDEXED BY tasks_by_state

-- name: latest_first
ORDER BY updated DESC, id DESC LIMIT :limit

-- name: listed
json_each(:list)

-- name: listed_ids
json_each(:ids)

-- name: listed_words
(
    SELECT json_extract(value, '$.task_id') AS task_id, json_extract(value, '$.version') AS version,
           json_extract(value, '$.terms') AS terms, json_extract(value, '$.lowest') AS lowest,
           json_extract(value, '$.nth') AS nth
    FROM {listed}
)

-- name: in_force
expires > :now

-- name: events
-- The reader stops fetching when it has enough.
SELECT last_event, at, CASE WHEN holds <> 2 OR :sends = 1 THEN body END FROM events
WHERE task_id = :id AND last_event > :after AND (holds <> 1 OR :artifacts = 1) ORDER BY last_event

-- name: has_epoch
SELECT 1 FROM tasks WHERE id = ? AND epoch = ?

-- name: insert_blank_events
-- With a SELECT in place of VALUES, SQLite would spell the zeros out in memory.
INSERT INTO events (body, last_event, at, holds, task_id) VALUES (zeroblob(?), ?, ?, ?, ?)

-- name: word_index
CREATE VIRTUAL TABLE word_index USING fts5 (
    terms, content = words, content_rowid = number, tokenize = ascii, detail = none, columnsize = 0
);
CREATE TRIGGER words_inserted AFTER INSERT ON words BEGIN
    INSERT INTO word_index (rowid, terms) VALUES (new.number, new.terms);
END;
CREATE TRIGGER words_deleted AFTER DELETE ON words BEGIN
    INSERT INTO word_index (word_index, rowid, terms) VALUES ('delete', old.number, old.terms);
END

-- name: matches
SELECT number, task_id FROM word_index CROSS JOIN words ON number = word_index.rowid
WHERE word_index MATCH :query AND word_index.rowid >= :first AND word_index.rowid < :next
ORDER BY word_index.rowid DESC LIMIT :limit

-- name: use_bitmaps

-- name: rebuild_word_index
INSERT INTO word_index (word_index) VALUES ('rebuild')

-- A transaction has the whole file to itself, so the locks are empty, and a try always succeeds.

-- name: locking

-- name: lock_task

-- name: try_lock_task
SELECT 1

-- name: lock_name

-- name: schema
SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)
FROM pragma_user_version, pragma_application_id

-- name: data_version
PRAGMA data_version
