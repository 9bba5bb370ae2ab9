-- What queries.sql leaves to each database, and the connector's own queries.

-- name: by_context
INDEXED BY tasks_by_context

-- name: tasks_of_context
tasks {by_context}

-- name: by_place
INDEXED BY tasks_in_line

-- name: listed
json_each(:list)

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
