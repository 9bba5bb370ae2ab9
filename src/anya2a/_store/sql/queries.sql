-- Shared by both databases. A query may include an earlier one, or one of its database's own, by naming it in braces.
-- `:now` is the database's clock, so it does not matter whether replicas' clocks agree.

-- name: head
coalesce((SELECT max(last_event) FROM events WHERE task_id = tasks.id), 0)

-- name: lapsed
(holder IS NOT NULL AND NOT EXISTS (SELECT 1 FROM leases WHERE leases.holder = tasks.holder AND {in_force}))

-- name: columns
id, owner, agent, context_id, name, definition, project, rights, parent, root, depth, phase, state, updated, started,
turn, opening, question, place, due, holder, epoch, durable, wake, deadline, crashes

-- name: records
SELECT {columns}, {head},
       EXISTS (SELECT 1 FROM inbox WHERE task_id = tasks.id AND kind = 'cancel'),
       EXISTS (SELECT 1 FROM inbox WHERE task_id = tasks.id AND kind = 'answer'),
       {lapsed}
FROM tasks

-- name: task
{records} WHERE id = :id

-- name: task_named
{records} WHERE owner = :owner AND agent = :agent AND name = :name

-- name: due_tasks
{records} WHERE {lapsed}
UNION ALL {records} WHERE due IS NOT NULL
UNION ALL {records} WHERE id IN (SELECT task_id FROM inbox) AND holder IS NULL AND due IS NULL AND phase <> 'ended'

-- name: woken_tasks
{records} WHERE wake <= :now AND (wake, id) > (:after, :after_id) ORDER BY wake, id LIMIT :limit

-- name: unfinished_durable_ids
SELECT id FROM tasks WHERE phase = 'suspended' AND durable IS NOT NULL
UNION ALL SELECT id FROM tasks WHERE holder IS NOT NULL AND durable IS NOT NULL

-- name: listed_tasks
{records} WHERE id IN (SELECT value FROM {listed}) ORDER BY id

-- name: family
WITH RECURSIVE family (id) AS (
    SELECT id FROM tasks WHERE id = :id
    UNION ALL SELECT child.id FROM family JOIN tasks AS child ON child.root = :root AND child.parent = family.id
) SELECT id FROM family

-- name: descendants
{records} WHERE id IN ({family}) AND id <> :id ORDER BY id

-- name: cancel_descendants
INSERT INTO inbox (task_id, kind)
SELECT id, 'cancel' FROM tasks WHERE id IN ({family}) AND id <> :id AND phase <> 'ended' ON CONFLICT DO NOTHING

-- name: wake_parent
-- It takes the row's lock whatever it finds, so a parent that is being suspended sees either this or its child's end.
UPDATE tasks SET wake = CASE WHEN holder IS NULL AND phase = 'suspended' AND durable IS NOT NULL THEN 0 ELSE wake END
WHERE id = :id

-- name: suspend
UPDATE tasks SET wake = CASE WHEN EXISTS (
    SELECT 1 FROM tasks AS child WHERE child.id IN (SELECT value FROM {listed}) AND (
        child.phase = 'ended'
        OR (child.question IS NOT NULL AND NOT EXISTS (SELECT 1 FROM inbox WHERE task_id = child.id))
    )
) THEN 0 ELSE :wake END WHERE id = :id

-- name: end_replay
UPDATE tasks SET durable = NULL WHERE id = :id

-- name: clear_crashes
UPDATE tasks SET crashes = 0 WHERE id = :id

-- name: set_ending
UPDATE tasks SET usage = :usage, cause = :cause WHERE id = :id

-- name: endings
SELECT id, usage, cause FROM tasks WHERE id IN (SELECT value FROM {listed})

-- name: insert_step
INSERT INTO steps (task_id, turn, key, kind, name, state, began, body, usage, number, at)
SELECT id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM tasks WHERE id = ? AND epoch = ? {locking}

-- name: steps
SELECT key, kind, name, state, began, body, usage, number, at FROM steps
WHERE task_id = :id AND turn = :turn ORDER BY number

-- name: steps_in_brief
SELECT task_id, turn, key, kind, name, state, began, CASE WHEN state <> 'done' THEN body END, usage, number, at
FROM steps WHERE task_id IN (SELECT value FROM {listed}) AND kind <> 'note' ORDER BY task_id, turn, number

-- name: suspended_tasks
{records} WHERE phase = 'suspended' AND agent = :agent AND updated < :before AND project = :project

-- name: signalled_tasks
{records} WHERE id IN (SELECT task_id FROM inbox) AND coalesce(holder, '') = :holder

-- name: saved
SELECT saved FROM tasks WHERE id = :id

-- name: held_tasks
SELECT id FROM tasks WHERE holder = :holder

-- name: heads
SELECT value, coalesce((SELECT max(last_event) FROM events WHERE task_id = value), 0) FROM {listed}

-- name: in_context
context_id = :context_id AND owner = :owner AND agent = :agent

-- name: context_tasks
SELECT id FROM {tasks_of_context} WHERE {in_context}

-- name: first_in_context
{records} WHERE id = ({context_tasks} LIMIT 1)

-- name: context_sizes
SELECT id, project, definition, (SELECT sum(length(body)) FROM events WHERE task_id = tasks.id)
FROM {tasks_of_context} WHERE {in_context} AND (phase <> 'queued' OR turn > 1) ORDER BY id DESC

-- name: events_of_tasks
SELECT task_id, last_event, at, body FROM events WHERE task_id IN (SELECT value FROM {listed})
ORDER BY task_id, last_event

-- name: line
FROM tasks {by_place} WHERE {in_context} AND place IS NOT NULL

-- name: last_place
SELECT place {line} ORDER BY place DESC LIMIT 1

-- name: ancestors_place
SELECT place {line} AND coalesce(root, id) = :root AND depth < :depth ORDER BY place LIMIT 1

-- name: task_ahead
{records} WHERE id = (SELECT id {line} AND place < :place ORDER BY place DESC LIMIT 1)

-- name: set_place
UPDATE tasks SET place = :place WHERE id = :id

-- name: shown
(
    :all = 1 OR agent IN (SELECT value FROM {listed}) OR agent || ' ' || project IN (SELECT value FROM {listed})
    OR agent || ' ' || definition IN (SELECT value FROM {listed})
)

-- name: in_scope
owner = :owner AND {shown}

-- name: filters
{in_scope} AND (state = :state OR :state IS NULL) AND updated >= :since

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

-- name: of_everyone
WHERE (agent = :agent OR :agent IS NULL) AND (context_id = :context_id OR :context_id IS NULL)
  AND (state = :state OR :state IS NULL) AND updated >= :since

-- name: page_of_everyone
-- In the order that they were made. An index by their last change would cost every send, to serve a few operators.
{records} {of_everyone} AND id < :before_id ORDER BY id DESC LIMIT :limit

-- name: count_of_everyone
SELECT count(*) FROM tasks {of_everyone}

-- name: total_of_everyone
SELECT CAST(coalesce(sum(tasks), 0) AS BIGINT) FROM counts WHERE agent = :agent OR :agent IS NULL

-- name: running
FROM leases CROSS JOIN tasks WHERE tasks.holder = leases.holder AND {in_force}

-- name: running_of_account
SELECT count(*) {running} AND owner = :name

-- name: running_of_agent
SELECT count(*) {running} AND agent = :name

-- name: running_by_rights
SELECT rights, count(*) {running} AND rights IS NOT NULL GROUP BY rights

-- name: insert_task
INSERT INTO tasks ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)

-- name: release_name
UPDATE tasks SET name = NULL WHERE id = :id

-- name: insert_events
INSERT INTO events (task_id, body, last_event, at, holds)
SELECT id, ?, ?, ?, ? FROM tasks WHERE id = ? AND epoch = ? {locking}

-- name: update_task
UPDATE tasks SET state = coalesce(?, state), updated = coalesce(?, updated), saved = coalesce(?, saved)

-- name: set_status
{update_task} WHERE id = ? AND epoch = ?

-- name: set_phase
{update_task}, phase = ?, question = ?, opening = coalesce(?, opening),
    place = CASE WHEN ? = 0 THEN place END, holder = CASE WHEN ? = 0 THEN holder END
WHERE id = ? AND epoch = ?

-- name: claim
UPDATE tasks SET holder = :holder, epoch = epoch + 1, definition = :definition, project = :project, due = :due,
    durable = :durable, wake = NULL, crashes = :crashes
WHERE id = :id

-- name: begin_turn
UPDATE tasks SET turn = :turn, started = :now, rights = :rights, depth = :depth, deadline = :deadline WHERE id = :id

-- name: set_home
UPDATE tasks SET definition = :definition, project = :project WHERE id = :id

-- name: set_holder
UPDATE tasks SET holder = :holder WHERE id = :id AND epoch = :epoch

-- name: post
INSERT INTO inbox (task_id, kind, question, body) VALUES (:id, :kind, :question, :body) ON CONFLICT DO NOTHING

-- name: posted_answer
SELECT question, body FROM inbox WHERE task_id = :id AND kind = 'answer'

-- name: delete_posted
DELETE FROM inbox WHERE task_id = :id AND kind = :kind

-- name: sent
SELECT fingerprint, task_id FROM sends WHERE digest = :digest

-- name: insert_send
INSERT INTO sends (digest, fingerprint, task_id, question) VALUES (:digest, :fingerprint, :id, :question)

-- name: free_send
DELETE FROM sends WHERE task_id = :id AND coalesce(question, '') = coalesce(:question, '')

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

-- name: leases_in_force
SELECT holder, expires FROM leases WHERE expires > :now

-- name: definitions_without_project
SELECT DISTINCT agent, definition FROM tasks WHERE project = ''

-- name: set_project
UPDATE tasks SET project = :project
WHERE id IN (SELECT id FROM tasks WHERE project = '' AND agent = :agent AND definition = :definition LIMIT :limit)

-- name: expired_tasks
-- A tree goes whole, with its root.
SELECT id, owner, agent, context_id FROM tasks
WHERE phase = 'ended' AND agent = :agent AND updated < :before AND (project = :project OR definition = :definition)
  AND NOT EXISTS (SELECT 1 FROM webhooks WHERE task_id = tasks.id AND due IS NOT NULL)
  AND NOT EXISTS (SELECT 1 FROM tasks AS first WHERE first.id = tasks.root)
  AND NOT EXISTS (
      SELECT 1 FROM tasks AS later WHERE later.root = tasks.id AND (later.phase <> 'ended' OR later.updated >= :before)
  )
LIMIT :limit

-- name: rest_of_tree
SELECT id, owner, agent, context_id FROM tasks WHERE root = :id

-- name: delete_steps
DELETE FROM steps WHERE task_id = :id

-- name: delete_inbox
DELETE FROM inbox WHERE task_id = :id

-- name: delete_sends
DELETE FROM sends WHERE task_id = :id

-- name: delete_chats
DELETE FROM chats WHERE task_id = :id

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
SELECT CAST(coalesce(sum(tasks), 0) AS BIGINT) FROM counts
WHERE owner = :owner AND (:all = 1 OR agent IN (SELECT value FROM {listed}))

-- name: total_of_agent
{total_of_owner} AND agent = :agent

-- name: agents_with_tasks
SELECT agent FROM counts WHERE owner = :owner GROUP BY agent HAVING sum(tasks) > 0 ORDER BY agent

-- name: agent_with_tasks
SELECT agent FROM counts WHERE owner = :owner AND agent = :agent GROUP BY agent HAVING sum(tasks) > 0

-- name: all_agents_with_tasks
SELECT agent FROM counts GROUP BY agent HAVING sum(tasks) > 0

-- name: insert_chat
INSERT INTO chats (digest, task_id, question, taken, marks) VALUES (:digest, :task_id, :question, 0, :marks)
ON CONFLICT DO NOTHING

-- name: chat_links
SELECT digest, task_id, question, taken, marks FROM chats WHERE digest = :digest AND marks LIKE :pattern
ORDER BY task_id DESC, taken LIMIT 1000

-- name: take_chat
UPDATE chats SET taken = 1 WHERE digest = :digest AND task_id = :task_id AND question = :question AND taken = 0

-- name: free_chat
UPDATE chats SET taken = 0 WHERE task_id = :id AND question = :question

-- name: other_webhooks
SELECT count(*) FROM webhooks WHERE task_id = :task_id AND id <> :id

-- name: put_webhook
INSERT INTO webhooks (task_id, id, owner, body, opening, delivered, failures, due, host, receiver)
VALUES (:task_id, :id, :owner, :body, :opening, :opening - 1, 0, :now, :host, :receiver)
ON CONFLICT (task_id, id) DO UPDATE SET
    body = excluded.body, opening = excluded.opening, failures = 0, due = excluded.due,
    host = excluded.host, receiver = excluded.receiver,
    delivered = CASE WHEN webhooks.delivered < excluded.delivered THEN webhooks.delivered ELSE excluded.delivered END

-- name: webhooks_of
SELECT body FROM webhooks WHERE task_id = :task_id ORDER BY id

-- name: delete_webhook
DELETE FROM webhooks WHERE task_id = :task_id AND id = :id

-- name: due_webhooks
-- Owners take turns, as do each owner's hosts and each host's receivers, so no backlog keeps another out of the limit.
WITH by_receiver AS (
    SELECT task_id, id, owner, host, due, row_number() OVER (PARTITION BY owner, receiver ORDER BY due) AS place
    FROM webhooks
    WHERE due <= :now AND delivered < (SELECT max(last_event) FROM events WHERE events.task_id = webhooks.task_id)
), by_host AS (
    SELECT task_id, id, owner, due, row_number() OVER (PARTITION BY owner, host ORDER BY place, due) AS place
    FROM by_receiver WHERE place <= :each_receiver
), by_owner AS (
    SELECT task_id, id, due, row_number() OVER (PARTITION BY owner ORDER BY place, due) AS place FROM by_host
), chosen AS (SELECT task_id, id, place FROM by_owner ORDER BY place, due LIMIT :limit)
SELECT task_id, owner, host, receiver, opening, delivered, failures, due, body
FROM chosen JOIN webhooks USING (task_id, id) ORDER BY place, due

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
INSERT INTO api_keys (id, owner, hash, created, expires, member_of) VALUES (:id, :owner, :hash, :now, :expires, :member_of)

-- name: all_keys
SELECT id, owner, created, expires, revoked, member_of FROM api_keys

-- name: key_by_hash
{all_keys} WHERE hash = :hash

-- name: key_by_id
{all_keys} WHERE id = :id

-- name: keys
{all_keys} ORDER BY created, id

-- name: revoke_key
UPDATE api_keys SET revoked = coalesce(revoked, :now) WHERE id = :id

-- name: insert_act
INSERT INTO audit (id, at, account, key, address, action, agent, subject, owner, refused, times)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)

-- name: put_refusal
{insert_act} ON CONFLICT (id) DO UPDATE SET times = excluded.times

-- name: any_acts
SELECT id, at, account, key, address, action, agent, subject, owner, refused, times FROM audit
WHERE id < :before AND id >= :first AND (account = :account OR owner = :account OR owner = '*' OR :account IS NULL)
  AND (agent = :agent OR :agent IS NULL) AND (subject = :subject OR :subject IS NULL)
  AND (action = :action OR :action IS NULL)

-- name: acts
{any_acts} ORDER BY id DESC LIMIT :limit

-- name: acts_of_subject
{any_acts} AND subject = :subject ORDER BY id DESC LIMIT :limit

-- name: acts_of_account
SELECT * FROM ({any_acts} AND account = :account ORDER BY id DESC LIMIT :limit) AS own
UNION SELECT * FROM ({any_acts} AND owner = :account AND owner <> account ORDER BY id DESC LIMIT :limit) AS about_it
UNION SELECT * FROM ({any_acts} AND owner = '*' AND owner <> account ORDER BY id DESC LIMIT :limit) AS about_all
ORDER BY id DESC LIMIT :limit

-- name: refusals
{any_acts} AND refused <> '' ORDER BY id DESC LIMIT :limit

-- name: delete_old_refusals
DELETE FROM audit WHERE refused <> '' AND id <= (SELECT id FROM audit WHERE refused <> '' ORDER BY id DESC LIMIT 1 OFFSET :keep)

-- name: delete_old_acts
DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id < :first ORDER BY id LIMIT :limit)

-- name: unfinished_of_owner
{records} WHERE owner = :owner AND phase <> 'ended' LIMIT :limit

-- name: tasks_of_owner
SELECT id, owner, agent, context_id FROM tasks WHERE owner = :owner LIMIT :limit

-- name: erase_api_keys
DELETE FROM api_keys WHERE owner = :owner

-- name: erase_personas
DELETE FROM personas WHERE owner = :owner

-- name: erase_contexts
DELETE FROM contexts WHERE owner = :owner

-- name: erase_counts
DELETE FROM counts WHERE owner = :owner AND NOT EXISTS (SELECT 1 FROM tasks WHERE owner = :owner)

-- name: export_api_keys
{all_keys} WHERE owner = :owner ORDER BY created, id

-- name: export_personas
SELECT * FROM personas WHERE owner = :owner ORDER BY id

-- name: export_contexts
SELECT * FROM contexts WHERE owner = :owner ORDER BY id

-- name: export_audit
SELECT * FROM audit WHERE account = :owner OR owner = :owner ORDER BY id

-- name: export_task_ids
SELECT id FROM tasks WHERE owner = :owner ORDER BY id

-- name: export_task
SELECT * FROM tasks WHERE id = :id

-- name: export_events
SELECT * FROM events WHERE task_id = :id ORDER BY last_event

-- name: export_steps
SELECT * FROM steps WHERE task_id = :id ORDER BY turn, number

-- name: export_inbox
SELECT * FROM inbox WHERE task_id = :id

-- name: export_webhooks
SELECT * FROM webhooks WHERE task_id = :id

-- name: export_sends
SELECT * FROM sends WHERE task_id = :id

-- name: export_chats
SELECT * FROM chats WHERE task_id = :id
