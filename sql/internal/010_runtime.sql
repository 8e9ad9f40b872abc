-- The way into Python. An error comes back as [code, message, hint, detail], because one raised by PL/Python carries a traceback.
CREATE OR REPLACE FUNCTION data_agent_internal.python(
  entry text, schemas text[], arguments text[], OUT results text[], OUT problem text[]
) LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp
-- These change how SQL text is read and how names and arrays are printed. Caller.commit sets the same for a procedure.
SET quote_all_identifiers = off SET array_nulls = on SET standard_conforming_strings = on AS $$
if GD.get("data_agent.folder") != "{{runtime}}":
    import runpy, sys
    try:
        boot = runpy.run_path(f"data_agent/{{runtime}}-{sys.version_info.minor}/data_agent/runtime/backend/boot.py")
        boot["load"](GD, "{{runtime}}", "{{wheels}}")
    except RuntimeError as error:
        return None, ["55000", f"the data_agent runtime cannot be loaded: {error}", "Use a connection that has not imported it.", ""]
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
plpy.execute("SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL quote_all_identifiers = off; SET LOCAL array_nulls = on")
outcome = GD["data_agent.call"](entry, schemas, arguments)
plpy.prepare("SELECT pg_catalog.set_config('search_path', $1, true)", ["pg_catalog.text"]).execute([callers_path])
return outcome
$$;

-- Raises the problem, or returns the results. PostgreSQL prints a CONTEXT line for each function that an error passes
-- through, so the ones that call this are plain SQL, which it inlines. Its search path keeps its schema out of that line.
CREATE OR REPLACE FUNCTION data_agent_internal.data_agent(outcome record)
RETURNS text[] LANGUAGE plpgsql SET search_path = pg_catalog, data_agent_internal, pg_temp AS $$
DECLARE
  problem constant text[] := outcome.problem;
BEGIN
  IF problem[4] OPERATOR(pg_catalog.=) '' THEN
    RAISE USING ERRCODE = problem[1], MESSAGE = problem[2], HINT = problem[3];
  ELSIF problem IS NOT NULL THEN
    RAISE USING ERRCODE = problem[1], MESSAGE = problem[2], HINT = problem[3], DETAIL = problem[4];
  END IF;
  RETURN outcome.results;
END
$$;

-- No SET clause, so that it sees the caller's search path.
CREATE OR REPLACE FUNCTION data_agent_internal.call_for_rows(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text[] LANGUAGE sql
RETURN data_agent_internal.data_agent(data_agent_internal.python(entry, current_schemas(false)::text[], arguments));

CREATE OR REPLACE FUNCTION data_agent_internal.call(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text LANGUAGE sql
RETURN (data_agent_internal.call_for_rows(entry, VARIADIC arguments))[1];

-- For the functions that return void.
CREATE OR REPLACE FUNCTION data_agent_internal.perform(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS void LANGUAGE sql
RETURN data_agent_internal.call(entry, VARIADIC arguments)::void;

-- left(), by characters of UTF-8 also in a SQL_ASCII database, where it would count bytes and cut one in two.
CREATE OR REPLACE FUNCTION data_agent_internal.first_characters(content text, most integer)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN octet_length(content) <= most THEN content
            WHEN getdatabaseencoding() = 'UTF8' THEN left(content, most)
            -- Up to the byte that starts the next character, if there is one.
            ELSE left(content, coalesce(nullif(
              regexp_instr(left(content, 4 * most + 1) COLLATE "C", E'[^\\x80-\\xbf]', 1, most + 1), 0) - 1, 4 * most)) END;

-- Takes no arguments: it acts on a one-shot request that an entry point left in Python's memory.
CREATE OR REPLACE FUNCTION data_agent_internal.gateway()
RETURNS boolean LANGUAGE plpython3u SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
return "data_agent.gateway" in GD and GD["data_agent.gateway"]()
$$;

-- For the procedures that commit. Each passes the outcome to data_agent_internal.data_agent itself.
CREATE OR REPLACE PROCEDURE data_agent_internal.call_that_commits(
  entry text, arguments text[], INOUT results text[], INOUT problem text[]
) LANGUAGE plpgsql AS $$
BEGIN
  PERFORM data_agent_internal.call('current_run');  -- Loads the runtime.
  CALL data_agent_internal.python_that_commits(
    entry, pg_catalog.current_schemas(false)::pg_catalog.text[], arguments, results, problem);
END
$$;
