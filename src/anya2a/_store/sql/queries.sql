-- Shared by both databases. A query may include an earlier one, or one of its database's own, by naming it in braces.
-- `:now` is the database's clock, so it does not matter whether replicas' clocks agree.

-- name: finished
(state IN ('completed', 'failed', 'canceled', 'rejected'))

-- name: head
coalesce((SELECT max(last_event) FROM events WHERE task_id = tasks.id), 0)

-- name: lapsed
(holder IS NOT NULL AND NOT EXISTS (SELECT 1 FROM leases WHERE leases.holder = tasks.holder AND {in_force}))

-- name: offered
(holder > 'offer ' AND holder < 'offer!')

-- name: records
SELECT id, owner, agent, context_id, name, definition, state, updated, started, turn, holder, epoch,
       {head}, cancel, answer, saved, {lapsed}
FROM tasks

-- name: task
{records} WHERE id = :id

-- name: task_named
{records} WHERE owner = :owner AND agent = :agent AND name = :name

-- name: lapsed_tasks
{records} WHERE {lapsed}

-- name: offered_tasks
{records} WHERE {offered} AND NOT {lapsed}

-- name: signalled_tasks
{records} WHERE holder = :holder AND (cancel = 1 OR answer IS NOT NULL)

-- name: held_tasks
SELECT id FROM tasks WHERE holder = :holder

-- name: heads
SELECT value, coalesce((SELECT max(last_event) FROM events WHERE task_id = value), 0) FROM {listed}

-- name: context_tasks
SELECT id FROM tasks {by_context} WHERE context_id = :context_id AND owner = :owner AND agent = :agent

-- name: context_definition
SELECT definition FROM tasks WHERE id = ({context_tasks} LIMIT 1)

-- name: running_in_context
{context_tasks} AND id <> :id AND holder IS NOT NULL AND NOT {offered} AND NOT {lapsed}

-- name: filters
owner = :owner AND (state = :state OR :state IS NULL) AND updated >= :since

-- name: next_page
updated <= :before AND (updated, id) < (:before, :before_id) ORDER BY updated DESC, id DESC LIMIT :limit

-- name: of_owner
WHERE {filters}

-- name: of_agent
WHERE agent = :agent AND {filters}

-- name: of_context
{by_context} WHERE context_id = :context_id AND (agent = :agent OR :agent IS NULL) AND {filters}

-- name: page_of_owner
{records} {of_owner} AND {next_page}

-- name: page_of_agent
{records} {of_agent} AND {next_page}

-- name: page_of_context
{records} {of_context} AND {next_page}

-- name: count_of_owner
SELECT count(*) FROM tasks {of_owner}

-- name: count_of_agent
SELECT count(*) FROM tasks {of_agent}

-- name: count_of_context
SELECT count(*) FROM tasks {of_context}

-- name: insert_task
INSERT INTO tasks (id, owner, agent, context_id, name, definition, state, updated, started, turn, holder, epoch)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)

-- name: release_name
UPDATE tasks SET name = NULL WHERE owner = :owner AND agent = :agent AND name = :name AND {finished}

-- name: insert_events
INSERT INTO events (task_id, last_event, at, artifacts_only, body)
SELECT id, ?, ?, ?, ? FROM tasks WHERE id = ? AND epoch = ? {locking}

-- name: set_status
UPDATE tasks SET state = ?, updated = ?, saved = coalesce(?, saved) WHERE id = ? AND epoch = ?

-- name: settle
UPDATE tasks SET state = ?, updated = ?, saved = coalesce(?, saved), holder = NULL, answer = NULL
WHERE id = ? AND epoch = ?

-- name: set_saved
UPDATE tasks SET saved = coalesce(?, saved) WHERE id = ? AND epoch = ?

-- name: claim
UPDATE tasks SET holder = :claimant, epoch = epoch + 1
WHERE id = :id AND epoch = :epoch AND {head} = :head AND coalesce(holder, '') = coalesce(:holder, '')
  AND (holder IS NULL OR {lapsed} OR {offered}) AND NOT {finished}

-- name: begin_turn
UPDATE tasks SET turn = :head + 1, started = :now, definition = :definition WHERE id = :id

-- name: set_cancel
UPDATE tasks SET cancel = :cancel WHERE id = :id AND NOT {finished}

-- name: post_answer
UPDATE tasks SET answer = :answer
WHERE id = :id AND epoch = :epoch AND holder IS NOT NULL AND answer IS NULL AND {head} = :head

-- name: clear_answer
UPDATE tasks SET answer = NULL WHERE id = :id

-- name: context
SELECT conversation, saved FROM contexts WHERE id = :context_id AND owner = :owner AND agent = :agent

-- name: put_context
INSERT INTO contexts (id, owner, agent, conversation, saved) VALUES (?, ?, ?, ?, ?)
ON CONFLICT (id, owner, agent) DO UPDATE SET saved = excluded.saved

-- name: renew_lease
INSERT INTO leases (holder, expires) VALUES (:holder, :now + :length)
ON CONFLICT (holder) DO UPDATE SET expires = excluded.expires

-- name: end_lease
-- Those of processes that died go after an hour.
DELETE FROM leases WHERE holder = :holder OR expires < :now - 3600000

-- name: expired_tasks
SELECT id, owner, agent, context_id FROM tasks
WHERE {finished} AND updated < :before
  AND (agent || ' ' || definition IN (SELECT value FROM {listed}) OR definition = :personas)
  AND NOT EXISTS (SELECT 1 FROM webhooks WHERE task_id = tasks.id AND due IS NOT NULL)
LIMIT :limit

-- name: delete_events
DELETE FROM events WHERE task_id = :id

-- name: delete_task
DELETE FROM tasks WHERE id = :id

-- name: delete_empty_context
DELETE FROM contexts WHERE id = :context_id AND owner = :owner AND agent = :agent AND NOT EXISTS ({context_tasks})

-- name: delete_task_webhooks
DELETE FROM webhooks WHERE task_id = :id

-- name: add_to_count
INSERT INTO counts (owner, agent, slot, tasks) VALUES (:owner, :agent, :slot, :tasks)
ON CONFLICT (owner, agent, slot) DO UPDATE SET tasks = counts.tasks + excluded.tasks

-- name: total_of_owner
SELECT CAST(coalesce(sum(tasks), 0) AS BIGINT) FROM counts WHERE owner = :owner

-- name: total_of_agent
{total_of_owner} AND agent = :agent

-- name: agents_with_tasks
SELECT agent FROM counts WHERE owner = :owner GROUP BY agent HAVING sum(tasks) > 0 ORDER BY agent

-- name: tallies
SELECT agent, (updated - :since) / :step, count(*),
       count(CASE WHEN state IN ('failed', 'rejected') THEN 1 END),
       count(CASE WHEN state = 'completed' THEN 1 END),
       sum(CASE WHEN state = 'completed' THEN updated - started END),
       max(CASE WHEN state = 'completed' THEN updated - started END)
FROM tasks WHERE owner = :owner AND updated >= :since AND updated < :until GROUP BY 1, 2

-- name: first_events
SELECT CASE WHEN length(body) <= :most THEN body END FROM events WHERE task_id = :id ORDER BY last_event LIMIT 1

-- name: set_chat
UPDATE tasks SET chat = :chat WHERE id = :id

-- name: chat_task
{records} WHERE chat = :chat ORDER BY updated DESC LIMIT 1

-- name: take_chat
UPDATE tasks SET chat = NULL WHERE id = :id AND chat = :chat

-- name: put_webhook
INSERT INTO webhooks (task_id, id, owner, body, opening, delivered, failures, due)
SELECT :task_id, :id, :owner, :body, :opening, :opening - 1, 0, :now
WHERE (SELECT count(*) FROM webhooks WHERE task_id = :task_id AND id <> :id) < :most
ON CONFLICT (task_id, id) DO UPDATE SET
    body = excluded.body, opening = excluded.opening, failures = 0, due = excluded.due,
    delivered = CASE WHEN webhooks.delivered < excluded.delivered THEN webhooks.delivered ELSE excluded.delivered END

-- name: webhooks_of
SELECT body FROM webhooks WHERE task_id = :task_id ORDER BY id

-- name: delete_webhook
DELETE FROM webhooks WHERE task_id = :task_id AND id = :id

-- name: due_webhooks
SELECT task_id, owner, opening, delivered, failures, due, body FROM (
    SELECT webhooks.*, row_number() OVER (PARTITION BY owner ORDER BY due) AS place FROM webhooks
    WHERE due <= :now AND delivered < (SELECT max(last_event) FROM events WHERE events.task_id = webhooks.task_id)
) AS waiting WHERE place <= :each_owner ORDER BY place, due LIMIT :limit

-- name: move_webhook
UPDATE webhooks SET delivered = :delivered, failures = :failures, due = :due
WHERE task_id = :task_id AND id = :id AND due = :seen

-- name: all_personas
SELECT id, owner, body FROM personas

-- name: persona
{all_personas} WHERE id = :id

-- name: personas_of
{all_personas} WHERE owner = :owner ORDER BY id

-- name: persona_ids_of
SELECT id FROM personas WHERE owner = :owner ORDER BY id

-- name: insert_persona
INSERT INTO personas (id, owner, body)
SELECT :id, :owner, :body WHERE (SELECT count(*) FROM personas WHERE owner = :owner) < :most

-- name: update_persona
UPDATE personas SET body = :body WHERE id = :id

-- name: delete_persona
DELETE FROM personas WHERE id = :id

-- name: insert_key
INSERT INTO api_keys (id, owner, hash, created, expires) VALUES (:id, :owner, :hash, :now, :expires)

-- name: key_owner
SELECT owner FROM api_keys WHERE hash = :hash AND revoked IS NULL AND (expires IS NULL OR expires > :now)

-- name: keys
SELECT id, owner, created, expires, revoked FROM api_keys ORDER BY created, id

-- name: revoke_key
UPDATE api_keys SET revoked = coalesce(revoked, :now) WHERE id = :id
