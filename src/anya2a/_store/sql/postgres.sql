-- What queries.sql leaves to each database, and the connector's own queries.

-- name: now
CAST(floor(date_part('epoch', statement_timestamp()) * 1000) AS BIGINT)

-- name: by_context

-- name: tasks_of_context
-- OFFSET hides the outer conditions from the planner, which without statistics takes the index of an agent's tasks.
(SELECT * FROM tasks WHERE context_id = :context_id OFFSET 0) AS tasks

-- name: by_place

-- name: by_owner

-- name: by_agent

-- name: by_holder

-- name: by_state

-- name: latest_first
-- The caller orders ties. With `id` here, a plan that expects few rows would sort all of an account's tasks.
ORDER BY updated DESC FETCH FIRST (:limit) ROWS WITH TIES

-- name: listed
json_array_elements_text(CAST(:list AS json))

-- name: listed_ids
json_array_elements_text(CAST(:ids AS json))

-- name: listed_words
json_to_recordset(CAST(:list AS json)) AS listed (task_id TEXT, version TEXT, terms TEXT, lowest BIGINT, nth BIGINT)

-- name: in_force
-- No one could renew a lease while the server was down, so holders get a moment to reconnect.
(expires > :now OR statement_timestamp() < pg_postmaster_start_time() + INTERVAL '3 s')

-- name: events
SELECT last_event, at, CASE WHEN holds <> 2 OR :sends = 1 THEN body END FROM (
    SELECT *, sum(length(body)) OVER (ORDER BY last_event) - length(body) AS earlier FROM events
    WHERE task_id = :id AND last_event > :after AND (holds <> 1 OR :artifacts = 1) ORDER BY last_event LIMIT 500
) AS next WHERE earlier <= :bytes ORDER BY last_event

-- name: lexemes
array_to_tsvector(string_to_array(terms, ' '))

-- name: word_index
-- Every search reads the whole list of pending entries, so it is kept short.
CREATE INDEX word_index ON words USING gin ({lexemes}) WITH (gin_pending_list_limit = 256)

-- name: matches
-- The index gives all of a word's rows in no order, so a common word is looked for among the newest rows first.
-- The sums keep the planner from reading on through every row in the hope of meeting a rare one.
WITH recent AS MATERIALIZED (
    SELECT number, task_id FROM (
        SELECT * FROM words WHERE number < :next ORDER BY number DESC LIMIT 1000
    ) AS newest
    WHERE number >= :first AND CASE  -- The patterns cost a tenth of what the exact test does.
        WHEN terms LIKE ALL (string_to_array(:patterns, ' ')) OR strpos(terms, :as_id) > 0
        THEN {lexemes} @@ CAST(:query AS tsquery)
    END
    ORDER BY number DESC LIMIT :limit
)
SELECT * FROM recent WHERE (SELECT count(*) FROM recent) = :limit
UNION ALL (
    SELECT number, task_id FROM words
    WHERE (SELECT count(*) FROM recent) < :limit AND {lexemes} @@ CAST(:query AS tsquery)
      AND number + 0 >= :first AND number + 0 < :next
    ORDER BY number + 0 DESC LIMIT :limit
) ORDER BY number DESC

-- name: use_bitmaps
-- The session has them off, and the index of words can be read in no other way.
SELECT set_config('enable_bitmapscan', :setting, false)

-- name: rebuild_word_index
REINDEX INDEX word_index

-- name: locking
FOR NO KEY UPDATE

-- name: lock_task
-- A statement of its own, so that the next one sees the events of whoever had the lock.
SELECT 1 FROM tasks WHERE id = :id {locking}

-- name: try_lock_task
{lock_task} SKIP LOCKED

-- name: lock_name
SELECT 1 FROM pg_advisory_xact_lock(hashtextextended('anya2a ' || :name, 0))

-- name: session
SET search_path = anya2a;
SET default_transaction_isolation = 'read committed';
-- A paused process loses its locks well before those who wait for them lose their leases.
SET idle_in_transaction_session_timeout = '3 s';
SET tcp_user_timeout = '10 s';
SET lock_timeout = '5 s';
-- Every query has an index. A plan made while a table was small would otherwise be kept as it grows.
SET enable_seqscan = off;
-- Each turn leaves dead entries in the indexes of running and due tasks. A plain scan marks them, and later ones skip
-- them. A bitmap scan reads them all again until the next vacuum.
SET enable_bitmapscan = off;
SET jit = off;
-- Callers are shown what was committed, so a crash of the server must not take it back.
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'

-- name: unhurried
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL statement_timeout = 0;
SET LOCAL tcp_user_timeout = 0

-- name: migrating
SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL statement_timeout = 0;
SET LOCAL lock_timeout = 0;
SET LOCAL enable_seqscan = on;
-- Without this, the server would go on with the migration of a process that has died, and hold its locks.
SELECT set_config(name, '1000', true) FROM pg_settings
WHERE name = 'client_connection_check_interval' AND version() LIKE '%linux%'

-- name: take_slot
-- The first number is 'aa2a'. The slot is ours until the connection ends.
SELECT slot FROM generate_series(0, 65535) AS slot WHERE pg_try_advisory_lock(1633759841, slot) LIMIT 1

-- name: clock
SELECT :now

-- name: schema
SELECT count(nspname) > 0, count(relname) > 0, bool_or(relname = 'schema_version')
FROM pg_namespace LEFT JOIN pg_class ON relnamespace = pg_namespace.oid WHERE nspname = 'anya2a'

-- name: own_tables
CREATE TABLE schema_version (version BIGINT NOT NULL);
INSERT INTO schema_version VALUES (0);
-- The newest transaction of each process.
CREATE TABLE commits (writer TEXT NOT NULL PRIMARY KEY, number BIGINT NOT NULL, at BIGINT NOT NULL)

-- name: version
SELECT version FROM schema_version

-- name: set_version
UPDATE schema_version SET version = :version

-- name: number_commit
INSERT INTO commits (writer, number, at) VALUES (:writer, :number, :now)
ON CONFLICT (writer) DO UPDATE SET number = excluded.number, at = excluded.at WHERE commits.number < excluded.number
RETURNING at

-- name: short_waits
-- The server would take a second to find a deadlock, and only a superuser may change that.
SELECT set_config('lock_timeout', '100 ms', true)

-- name: forget_commits
-- Those of processes that died go after 30 days.
DELETE FROM commits WHERE writer = :writer OR at < :now - 2592000000
