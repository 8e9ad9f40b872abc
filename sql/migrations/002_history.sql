-- No foreign key leads from here to the definitions: the journal would wait on its caller's locks, and the
-- server cannot see that deadlock. Each table repeats invoker, end_user and owner so that row security needs no join.

CREATE TYPE data_agent_internal.state AS ENUM ('RUNNING', 'WAITING_FOR_HUMAN', 'RESUMING', 'SUCCEEDED', 'FAILED');

-- What a run was made of, stored once for each hash.
CREATE TABLE data_agent_internal.snapshots (
  hash text PRIMARY KEY,
  body text NOT NULL,
  stored timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE data_agent_internal.runs (
  run_id text COLLATE "C" PRIMARY KEY,
  invoker regrole NOT NULL,
  end_user text NOT NULL,  -- empty when the role has no identity settings
  owner regrole NOT NULL,
  kind text NOT NULL,
  team_schema text NOT NULL,
  team_name text NOT NULL,
  definition_hash text NOT NULL,
  conversation_id text COLLATE "C" NOT NULL,
  params text NOT NULL,
  state data_agent_internal.state NOT NULL,
  is_waiting boolean NOT NULL,  -- an index on state itself would make every run's last write add to all indexes
  start_date timestamptz NOT NULL,
  end_date timestamptz,
  turn integer NOT NULL,  -- how many times it was resumed
  backend_pid integer NOT NULL,
  journal text NOT NULL,  -- application_name of the connection that vouches for a live run
  last_write timestamptz NOT NULL,
  deadline timestamptz NOT NULL,
  seconds_used double precision NOT NULL,
  cancel_requested boolean NOT NULL,
  error_code text,
  error_message text,
  model_calls integer NOT NULL,
  tool_calls integer NOT NULL,
  input_tokens bigint NOT NULL,
  output_tokens bigint NOT NULL,
  cost numeric,
  CHECK ((end_date IS NOT NULL) = (state IN ('SUCCEEDED', 'FAILED')))
) WITH (fillfactor = 90);
-- The latest rows of everyone, of one invoker and of one owner; tasks and steps have the same three. The first one's
-- condition is always true, but only the dba_ views state it: a user_ view must not walk past everyone else's rows.
CREATE INDEX ON data_agent_internal.runs (start_date) WHERE start_date >= '-infinity';
CREATE INDEX ON data_agent_internal.runs (invoker, end_user, start_date);
CREATE INDEX ON data_agent_internal.runs (owner, start_date) WHERE owner <> invoker;
CREATE INDEX ON data_agent_internal.runs (conversation_id);
CREATE INDEX waiting_runs ON data_agent_internal.runs (invoker, start_date) WHERE is_waiting;

CREATE TABLE data_agent_internal.tasks (
  run_id text COLLATE "C",
  task_order integer,
  invoker regrole NOT NULL,
  end_user text NOT NULL,
  owner regrole NOT NULL,
  team_name text NOT NULL,
  agent_name text NOT NULL,
  task_name text NOT NULL,
  member integer NOT NULL,  -- its place in the team's list; -1 for the supervisor
  conversation_id text COLLATE "C" NOT NULL,
  state data_agent_internal.state NOT NULL,
  start_date timestamptz NOT NULL,
  end_date timestamptz,
  seconds_used double precision NOT NULL,
  input_step integer NOT NULL,
  result_step integer,
  error_message text,
  PRIMARY KEY (run_id, task_order)
) WITH (fillfactor = 90);
CREATE INDEX ON data_agent_internal.tasks (start_date) WHERE start_date >= '-infinity';
CREATE INDEX ON data_agent_internal.tasks (invoker, end_user, start_date);
CREATE INDEX ON data_agent_internal.tasks (owner, start_date) WHERE owner <> invoker;
CREATE INDEX ON data_agent_internal.tasks (conversation_id);

-- Every message, stored once. A run's whole state is its steps, so any backend can resume it.
CREATE TABLE data_agent_internal.steps (
  run_id text COLLATE "C",
  position integer,
  invoker regrole NOT NULL,
  end_user text NOT NULL,
  owner regrole NOT NULL,  -- of the tool for a tool call, else of the team
  kind text NOT NULL CHECK (kind IN (
    'user',  -- the message that started the run
    'answer',  -- the message that resumed it
    'context',  -- a stateless conversation so far, kept once the run has a thread
    'prompt',  -- what the engine told the model: a task's instruction, or a correction
    'model', 'builtin',  -- a reply
    'tool'
  )),
  task_order integer,
  turn integer NOT NULL,
  end_turn integer,
  state data_agent_internal.state NOT NULL,
  start_date timestamptz NOT NULL,
  end_date timestamptz,
  name text,
  agent_name text,
  task_name text,
  input text,
  output text,
  diagnostics text,  -- for a person's message that is more than text, its content items
  call_id text,
  tool_type text,
  waits_for text CHECK (waits_for IN ('answer', 'approval', 'client')),
  delegated_to integer,
  writes boolean NOT NULL,
  approved_by text,
  step integer,
  attempts integer,
  input_tokens bigint,
  cached_tokens bigint,
  cache_write_tokens bigint,
  output_tokens bigint,
  cost numeric,
  error_message text,
  PRIMARY KEY (run_id, position)
) WITH (fillfactor = 85);
CREATE INDEX ON data_agent_internal.steps (kind, start_date) WHERE kind IN ('model', 'tool') AND start_date >= '-infinity';
CREATE INDEX ON data_agent_internal.steps (invoker, end_user, kind, start_date) WHERE kind IN ('model', 'tool');
CREATE INDEX ON data_agent_internal.steps (owner, kind, start_date) WHERE kind IN ('model', 'tool') AND owner <> invoker;

CREATE TABLE data_agent_internal.threads (
  thread_id bigint PRIMARY KEY,
  invoker regrole NOT NULL,
  end_user text NOT NULL,
  created timestamptz NOT NULL,
  dropped timestamptz
);
CREATE INDEX ON data_agent_internal.threads (invoker, end_user);

-- A user message and the reply to it. Parents link the turns of a thread into a tree.
CREATE TABLE data_agent_internal.turns (
  assistant_message_id bigint PRIMARY KEY,
  user_message_id bigint NOT NULL,
  parent_message_id bigint NOT NULL,  -- 0 at a root
  thread_id bigint NOT NULL,
  run_id text COLLATE "C" NOT NULL,
  turn integer NOT NULL,
  created timestamptz NOT NULL DEFAULT clock_timestamp(),
  UNIQUE (run_id, turn)
);
CREATE INDEX ON data_agent_internal.turns (thread_id, created);

-- Written in the caller's transaction beside a tool's changes, so it exists exactly when they were committed.
CREATE TABLE data_agent_internal.receipts (
  run_id text COLLATE "C",
  position integer,
  PRIMARY KEY (run_id, position)
);

CREATE TABLE data_agent_internal.fill_failures (
  invoker regrole,
  end_user text,
  table_name text,
  column_name text,
  key jsonb,
  run_id text,
  error_code text NOT NULL,
  error_message text NOT NULL,
  failed timestamptz NOT NULL,
  PRIMARY KEY (invoker, end_user, table_name, column_name, key)
);

CREATE TABLE data_agent_internal.daily_usage (
  limit_id uuid,
  invoker regrole,
  end_user text,
  day timestamptz,
  tokens bigint NOT NULL,
  cost numeric NOT NULL,
  PRIMARY KEY (limit_id, invoker, end_user, day)
);

-- The views read each table through a partitioned parent that has the row security. A security_barrier view
-- would stop ORDER BY ... LIMIT from using an index, and row security on the table itself would break pg_dump
-- for pg_read_all_data.
CREATE TABLE data_agent_internal.visible_runs (LIKE data_agent_internal.runs) PARTITION BY LIST (run_id);
ALTER TABLE data_agent_internal.visible_runs
  ATTACH PARTITION data_agent_internal.runs DEFAULT;
CREATE TABLE data_agent_internal.visible_tasks (LIKE data_agent_internal.tasks) PARTITION BY LIST (run_id);
ALTER TABLE data_agent_internal.visible_tasks
  ATTACH PARTITION data_agent_internal.tasks DEFAULT;
CREATE TABLE data_agent_internal.visible_steps (LIKE data_agent_internal.steps) PARTITION BY LIST (run_id);
ALTER TABLE data_agent_internal.visible_steps
  ATTACH PARTITION data_agent_internal.steps DEFAULT;
