CREATE SCHEMA data_agent;
COMMENT ON SCHEMA data_agent IS 'AI data agents: the functions and views that people use.';
CREATE SCHEMA data_agent_internal;
COMMENT ON SCHEMA data_agent_internal IS 'Private to data_agent. Anything here may change in any release.';

CREATE TABLE data_agent_internal.migrations (
  name text PRIMARY KEY,
  sha256 text NOT NULL,
  applied timestamptz NOT NULL DEFAULT now()
);

-- A regrole follows a rename and a restore, but a dropped one dumps as a bare number that an unrelated role
-- can match in another cluster. These rows tell the two apart, and keep a dropped role's name. There is no
-- unique key, because the journal must never wait for a row that its caller has not committed.
CREATE TABLE data_agent_internal.known_roles (
  role regrole NOT NULL,
  number oid NOT NULL,
  cluster bigint NOT NULL,
  name text NOT NULL,
  seen timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON data_agent_internal.known_roles (role);

CREATE TABLE data_agent_internal.identity_settings (
  role regrole PRIMARY KEY,
  settings text[] NOT NULL
);

CREATE TABLE data_agent_internal.definitions (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  kind text NOT NULL,
  namespace text GENERATED ALWAYS AS (CASE kind WHEN 'team' THEN 'agent' ELSE kind END) STORED,
  schema_name text NOT NULL,  -- empty for a model
  name text NOT NULL,
  owner regrole NOT NULL,
  description text NOT NULL,
  spec json NOT NULL,  -- as its author wrote it
  checked text NOT NULL,  -- as runs use it: one spelling for each key, every name resolved
  digest text NOT NULL,
  enabled boolean NOT NULL DEFAULT true,
  is_default boolean NOT NULL DEFAULT false,
  created timestamptz NOT NULL DEFAULT now(),
  modified timestamptz NOT NULL DEFAULT now(),
  UNIQUE (name, namespace, schema_name)
);
CREATE UNIQUE INDEX one_default_model ON data_agent_internal.definitions (is_default) WHERE is_default;

INSERT INTO data_agent_internal.definitions (kind, schema_name, name, owner, description, spec, checked, digest)
VALUES ('model', '', 'builtin', 'data_agent_admin', 'Answers from verified questions, metrics and search results. Not a language model.',
        '{}', '{"provider":"builtin"}', 'builtin');

CREATE TABLE data_agent_internal.parts (
  definition_id uuid REFERENCES data_agent_internal.definitions ON DELETE CASCADE,
  part_id uuid REFERENCES data_agent_internal.definitions,
  PRIMARY KEY (definition_id, part_id)
);
CREATE INDEX ON data_agent_internal.parts (part_id);

CREATE TABLE data_agent_internal.grants (
  definition_id uuid NOT NULL REFERENCES data_agent_internal.definitions ON DELETE CASCADE,
  grantee regrole,  -- NULL is PUBLIC
  granted timestamptz NOT NULL DEFAULT now(),
  UNIQUE NULLS NOT DISTINCT (definition_id, grantee)
);

CREATE TABLE data_agent_internal.changes (
  changed timestamptz NOT NULL DEFAULT clock_timestamp(),
  changed_by text NOT NULL,
  login text NOT NULL DEFAULT session_user,
  action text NOT NULL,
  kind text NOT NULL,
  name text NOT NULL,
  detail text
);

CREATE TABLE data_agent_internal.daily_limits (
  role regrole,
  end_user text,  -- empty for the role as a whole, * for each of its end users
  tokens bigint,
  cost numeric,
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  PRIMARY KEY (role, end_user)
);
