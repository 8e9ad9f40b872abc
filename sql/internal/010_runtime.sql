-- How SQL calls the Python runtime. In all of these, `entry` names a function of runtime/api as module.function,
-- `arguments` are its arguments as text, and `schemas` is the caller's search path.

-- Loads the runtime if this backend lacks it or holds another release, and calls the entry. An error is returned in
-- `problem` as [code, message, hint, detail], because one that PL/Python raised would show the user a traceback.
CREATE OR REPLACE FUNCTION data_agent_internal.python(
  entry text, schemas text[], arguments text[], OUT results text[], OUT problem text[]
) LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp
-- The caller's values of these would change how our SQL is read and how names and arrays are printed.
SET quote_all_identifiers = off SET array_nulls = on SET standard_conforming_strings = on AS $$
if GD.get("data_agent.folder") != "{{runtime}}":
    import runpy, sys
    try:
        boot = runpy.run_path(f"data_agent/{{runtime}}-{sys.version_info.minor}/data_agent/runtime/backend/boot.py")
        boot["load"](GD, *{{folders}})
    except RuntimeError as error:
        return None, ["55000", f"the data_agent runtime cannot be loaded: {error}", "Use a connection that has not imported it.", ""]
    except (OSError, ImportError) as error:
        return None, ["55000", f"the data_agent runtime cannot be loaded: {error}",
                      "Reconnect. If that does not help (after a restore, or on a new server), run `data-agent install`.", ""]
return GD["data_agent.call"](entry, schemas, arguments)
$$;

-- The same for an entry that commits, once the runtime is loaded. A procedure with a SET clause may not commit, so
-- this one uses SET LOCAL, and the runtime repeats that after each commit.
CREATE OR REPLACE PROCEDURE data_agent_internal.python_that_commits(
  entry text, schemas text[], arguments text[], INOUT results text[], INOUT problem text[]
) LANGUAGE plpython3u AS $$
callers_path = plpy.execute("SHOW search_path")[0]["search_path"]
plpy.execute("SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL quote_all_identifiers = off; SET LOCAL array_nulls = on")
outcome = GD["data_agent.call"](entry, schemas, arguments)
plpy.prepare("SELECT pg_catalog.set_config('search_path', $1, true)", ["pg_catalog.text"]).execute([callers_path])
return outcome
$$;

-- Takes what python() returned, and raises its problem or returns its results.
--
-- PostgreSQL prints a CONTEXT line for each function that an error passes through. The functions that call this one are
-- plain SQL, which is inlined, so this is the only line that users see. That is the reason for its name, and for having
-- its own schema on its search path, which leaves the schema out of the line.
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

-- Calls an entry that returns several values. It has no SET clause, so that it can read the caller's search path.
CREATE OR REPLACE FUNCTION data_agent_internal.call_for_rows(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text[] LANGUAGE sql
RETURN data_agent_internal.data_agent(data_agent_internal.python(entry, current_schemas(false)::text[], arguments));

-- Calls an entry that returns one value.
CREATE OR REPLACE FUNCTION data_agent_internal.call(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text LANGUAGE sql
RETURN (data_agent_internal.call_for_rows(entry, VARIADIC arguments))[1];

-- Calls an entry that returns nothing.
CREATE OR REPLACE FUNCTION data_agent_internal.perform(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS void LANGUAGE sql
RETURN data_agent_internal.call(entry, VARIADIC arguments)::void;

-- The first `most` characters of the content. In a SQL_ASCII database, left() counts bytes and could cut a UTF-8
-- character in two.
CREATE OR REPLACE FUNCTION data_agent_internal.first_characters(content text, most integer)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN octet_length(content) <= most THEN content
            WHEN getdatabaseencoding() = 'UTF8' THEN left(content, most)
            -- Up to the byte that starts the next character, if there is one.
            ELSE left(content, coalesce(nullif(
              regexp_instr(left(content, 4 * most + 1) COLLATE "C", E'[^\\x80-\\xbf]', 1, most + 1), 0) - 1, 4 * most)) END;

-- Runs one piece of the runtime with the rights of data_agent_owner. It takes no arguments, so a user who calls it has
-- nothing to ask for: it acts only on a request that the runtime has just left in Python's memory, and only once.
CREATE OR REPLACE FUNCTION data_agent_internal.gateway()
RETURNS boolean LANGUAGE plpython3u SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
return "data_agent.gateway" in GD and GD["data_agent.gateway"]()
$$;

-- Calls an entry that commits. The public procedure passes `results` and `problem` on to data_agent() itself, so that
-- an error gets no CONTEXT line from this one.
CREATE OR REPLACE PROCEDURE data_agent_internal.call_that_commits(
  entry text, arguments text[], INOUT results text[], INOUT problem text[]
) LANGUAGE plpgsql AS $$
BEGIN
  PERFORM data_agent_internal.call('current_run');  -- Loads the runtime.
  CALL data_agent_internal.python_that_commits(
    entry, pg_catalog.current_schemas(false)::pg_catalog.text[], arguments, results, problem);
END
$$;
