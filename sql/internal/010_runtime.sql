-- The way into Python. An error comes back as [code, message, hint, detail], because one raised by PL/Python carries a traceback.
CREATE OR REPLACE FUNCTION data_agent_internal.python(
  entry text, schemas text[], arguments text[], OUT results text[], OUT problem text[]
) LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $$
if GD.get("data_agent.folder") != "{{runtime}}":
    import runpy, sys
    try:
        boot = runpy.run_path(f"data_agent/{{runtime}}-{sys.version_info.minor}/data_agent/runtime/backend/boot.py")
        boot["load"](GD, "{{runtime}}", "{{wheels}}")
    except (OSError, ImportError) as error:
        return None, ["55000", f"the data_agent runtime cannot be loaded: {error}",
                      "Reconnect. If that does not help (after a restore, or on a new server), run `data-agent install`.", ""]
return GD["data_agent.call"](entry, schemas, arguments)
$$;

-- The same for a procedure, once the runtime is loaded. A SET clause would forbid its commits.
CREATE OR REPLACE PROCEDURE data_agent_internal.python_that_commits(
  entry text, schemas text[], arguments text[], INOUT results text[], INOUT problem text[]
) LANGUAGE plpython3u AS $$
callers_path = plpy.execute("SHOW search_path")[0]["search_path"]
plpy.execute("SET LOCAL search_path = pg_catalog, pg_temp")
outcome = GD["data_agent.call"](entry, schemas, arguments)
plpy.prepare("SELECT pg_catalog.set_config('search_path', $1, true)", ["pg_catalog.text"]).execute([callers_path])
return outcome
$$;

CREATE OR REPLACE FUNCTION data_agent_internal.raise(problem text[])
RETURNS void LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF problem[4] = '' THEN
    RAISE USING ERRCODE = problem[1], MESSAGE = problem[2], HINT = problem[3];
  END IF;
  RAISE USING ERRCODE = problem[1], MESSAGE = problem[2], HINT = problem[3], DETAIL = problem[4];
END
$$;

-- No SET clause, so that it sees the caller's search path. Every name in it is qualified instead.
CREATE OR REPLACE FUNCTION data_agent_internal.call_for_rows(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
  outcome pg_catalog.record := data_agent_internal.python(entry, pg_catalog.current_schemas(false)::pg_catalog.text[], arguments);
BEGIN
  IF outcome.problem IS NOT NULL THEN
    PERFORM data_agent_internal.raise(outcome.problem);
  END IF;
  RETURN outcome.results;
END
$$;

CREATE OR REPLACE FUNCTION data_agent_internal.call(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text LANGUAGE sql
RETURN (data_agent_internal.call_for_rows(entry, VARIADIC arguments))[1];

-- For the functions that return void.
CREATE OR REPLACE FUNCTION data_agent_internal.perform(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT data_agent_internal.call_for_rows(entry, VARIADIC arguments);
END;

-- Takes no arguments: it acts on a one-shot request that an entry point left in Python's memory.
CREATE OR REPLACE FUNCTION data_agent_internal.gateway()
RETURNS boolean LANGUAGE plpython3u SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
return "data_agent.gateway" in GD and GD["data_agent.gateway"]()
$$;

-- call_for_rows, for the procedures that commit.
CREATE OR REPLACE PROCEDURE data_agent_internal.call_that_commits(entry text, arguments text[], INOUT results text[])
LANGUAGE plpgsql AS $$
DECLARE
  problem pg_catalog.text[];
BEGIN
  PERFORM data_agent_internal.call('current_run');  -- Loads the runtime.
  CALL data_agent_internal.python_that_commits(
    entry, pg_catalog.current_schemas(false)::pg_catalog.text[], arguments, results, problem);
  PERFORM data_agent_internal.raise(problem);
END
$$;
