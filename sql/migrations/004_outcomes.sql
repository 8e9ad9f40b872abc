-- Runs

-- How a run that succeeded came by its answer. Runs from before this migration have none.
ALTER TABLE data_agent_internal.visible_runs ADD COLUMN outcome text;
-- Goes up each time that a connection claims the run.
ALTER TABLE data_agent_internal.visible_runs ADD COLUMN attempt integer NOT NULL DEFAULT 0;

-- Replication and upgrades

-- These have no primary key, and under a publication for all tables PostgreSQL would refuse to update or delete their rows.
ALTER TABLE data_agent_internal.grants REPLICA IDENTITY FULL;
ALTER TABLE data_agent_internal.known_roles REPLICA IDENTITY FULL;
ALTER TABLE data_agent_internal.changes REPLICA IDENTITY FULL;

-- One row, written by every install. While the system columns still equal the stored ones, these are the very files
-- that install wrote, as they are after pg_upgrade and are not after a restore.
CREATE TABLE data_agent_internal.last_install (
  table_number oid PRIMARY KEY,
  written_by xid NOT NULL
);

-- Threads

ALTER TABLE data_agent_internal.threads
  ADD COLUMN given_uuid uuid,  -- by which its caller names it, if it does
  ADD COLUMN conversation_id text;  -- as on its runs: that UUID as it was first spelt, or else the thread's id
UPDATE data_agent_internal.threads SET conversation_id = thread_id::text;
ALTER TABLE data_agent_internal.threads ALTER COLUMN conversation_id SET NOT NULL;
-- For the views.
CREATE INDEX ON data_agent_internal.threads (conversation_id);
-- Finds a caller's thread by its UUID, and lets only one of two first calls create it.
CREATE UNIQUE INDEX one_thread_for_a_uuid ON data_agent_internal.threads (given_uuid, invoker, end_user)
WHERE given_uuid IS NOT NULL AND dropped IS NULL;

-- Tasks

-- A task that does not mention `input` now takes the previous task's result. Only its spec tells it from one that says
-- `input: []`. The key goes last in the JSON object, where create_task puts it.
WITH changed AS (
  SELECT id, left(checked, -1) || ',"takes_previous_result":true}' AS checked
  FROM data_agent_internal.definitions WHERE kind = 'task' AND spec ->> 'input' IS NULL
)
UPDATE data_agent_internal.definitions AS task
SET checked = changed.checked, digest = left(encode(sha256(convert_to(changed.checked, 'UTF8')), 'hex'), 32)
FROM changed WHERE task.id = changed.id;

-- Routines that have gone, or whose signatures have changed

DROP FUNCTION IF EXISTS data_agent_internal.raise(text[]);
DROP PROCEDURE IF EXISTS data_agent_internal.call_that_commits(text, text[], text[]);
DROP FUNCTION IF EXISTS data_agent_internal.announce_state() CASCADE;
DROP FUNCTION IF EXISTS data_agent_internal.write_history(json, json, json, json, json);
DROP FUNCTION IF EXISTS data_agent_internal.is_in_use(text);
DROP FUNCTION IF EXISTS
  data_agent_internal.search_words, data_agent_internal.search_split, data_agent_internal.search_add,
  data_agent_internal.search_remove, data_agent_internal.search_source(text);
