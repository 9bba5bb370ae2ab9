-- What people read in the console. None of it runs for a send.

-- name: wanted
-- IS NOT FALSE lets a NULL match anything, and keeps a planner from choosing an index by that column.
(owner = :owner) IS NOT FALSE AND (agent = :agent) IS NOT FALSE AND (state = :state) IS NOT FALSE AND {shown}
AND updated >= :since AND updated <= :before AND (updated < :before OR id < :before_id)

-- name: newest
{wanted} {latest_first}

-- name: in_any_context
-- It is apart from the other conditions, which the index of states can check without reading a task's row.
(context_id = :context_id) IS NOT FALSE

-- name: answerable
(
    :answerable = 0 OR parent IS NULL
    OR coalesce((SELECT above.phase FROM tasks AS above WHERE above.id = tasks.parent), 'ended') = 'ended'
)

-- name: open_tasks
SELECT id FROM tasks WHERE id IN (SELECT value FROM {listed_ids}) AND phase <> 'ended'

-- name: newest_of_owner
SELECT updated, id FROM tasks {by_owner} WHERE owner = :owner AND {newest}

-- name: newest_of_agent
SELECT updated, id FROM tasks {by_agent} WHERE owner = :owner AND agent = :agent AND {newest}

-- name: newest_of_context
SELECT updated, id FROM tasks {by_context} WHERE context_id = :named AND {in_any_context} AND {answerable} AND {newest}

-- name: newest_idle
SELECT updated, id FROM tasks {by_state}
WHERE holder IS NULL AND state <> 'completed' AND state = :state AND {answerable} AND {newest}

-- name: newest_held
SELECT updated, id FROM tasks {by_holder} WHERE holder IS NOT NULL AND {answerable} AND {newest}

-- name: newest_listed
SELECT updated, id FROM tasks
WHERE id IN (SELECT value FROM {listed_ids}) AND {in_any_context} AND {answerable} AND {newest}

-- name: owners
(SELECT DISTINCT owner AS account FROM counts WHERE (agent = :agent) IS NOT FALSE) AS owners

-- name: newest_by_owner
-- When each account's newest task changed. No index has all accounts' tasks in order, since every send would pay for it.
SELECT (SELECT updated FROM tasks {by_owner} WHERE owner = account AND {wanted} ORDER BY updated DESC LIMIT 1), account
FROM {owners}

-- name: newest_by_agent
SELECT (
    SELECT updated FROM tasks {by_agent} WHERE owner = account AND agent = :agent AND {wanted} ORDER BY updated DESC LIMIT 1
), account FROM {owners}

-- name: count_by_owner
SELECT count(*) FROM (
    SELECT 1 FROM {owners} CROSS JOIN tasks {by_owner} WHERE owner = account AND {wanted} LIMIT :limit
) AS found

-- name: count_by_agent
SELECT count(*) FROM (
    SELECT 1 FROM {owners} CROSS JOIN tasks {by_agent} WHERE owner = account AND agent = :agent AND {wanted} LIMIT :limit
) AS found

-- name: accounts
SELECT owner, CAST(sum(tasks) AS BIGINT) FROM counts GROUP BY owner HAVING sum(tasks) > 0 ORDER BY owner

-- name: tally
SELECT agent, (updated - :since) / :step, count(*),
       count(CASE WHEN state IN ('failed', 'rejected') THEN 1 END),
       count(CASE WHEN state = 'completed' THEN 1 END),
       sum(CASE WHEN state = 'completed' THEN updated - started END),
       max(CASE WHEN state = 'completed' THEN updated - started END)

-- name: tallies_of_owner
{tally} FROM tasks WHERE {in_scope} AND updated >= :since AND updated < :until GROUP BY 1, 2

-- name: tallies_of_everyone
{tally} FROM {owners} CROSS JOIN tasks {by_owner} WHERE owner = account AND updated >= :since AND updated < :until
GROUP BY 1, 2

-- name: other_conversations
SELECT updated, id, context_id FROM tasks {by_agent}
WHERE agent = :agent AND {in_scope} AND updated <= :before AND context_id NOT IN (SELECT value FROM {listed_ids})
{latest_first}

-- name: first_tasks
SELECT context_id, min(id) FROM tasks {by_context}
WHERE context_id IN (SELECT value FROM {listed_ids}) AND (owner = :owner) IS TRUE AND (agent = :agent) IS TRUE AND {shown}
GROUP BY context_id

-- name: first_events
SELECT value, (
    SELECT CASE WHEN length(body) <= :most THEN body END FROM events WHERE task_id = value ORDER BY last_event LIMIT 1
) FROM {listed}

-- name: version_of_task
-- It changes with each status, and when a remote agent names its own task.
state || ' ' || updated || ' ' || coalesce(length(saved), 0)

-- name: is_indexed
coalesce((SELECT version FROM words WHERE task_id = tasks.id), '') = {version_of_task}

-- name: indexed_or_not
SELECT id, {is_indexed} FROM tasks WHERE id < :before_id ORDER BY id DESC LIMIT :limit

-- name: changed_since_indexed
SELECT id FROM {owners} CROSS JOIN tasks {by_owner} WHERE owner = account AND updated >= :since AND NOT {is_indexed}
UNION ALL SELECT id FROM tasks {by_holder} WHERE holder IS NOT NULL AND NOT {is_indexed}
LIMIT :limit

-- name: to_index
SELECT {version_of_task}, updated, owner, agent, context_id, state, name, saved FROM tasks WHERE id = :id

-- name: insert_words
-- One statement, since FTS5 writes a segment for each. The lock keeps a task that is being deleted from leaving words.
INSERT INTO words (number, task_id, version, terms)
SELECT nth + coalesce((SELECT max(number) + 1 FROM words WHERE number >= lowest AND number < lowest + :each_ms), lowest),
       id, version, terms
FROM {listed_words} CROSS JOIN tasks WHERE id = task_id ORDER BY 1 {locking}

-- name: delete_listed_words
DELETE FROM words WHERE task_id IN (SELECT value FROM {listed_ids})

-- name: delete_words
DELETE FROM words WHERE task_id = :id

-- name: export_words
SELECT * FROM words WHERE task_id = :id
