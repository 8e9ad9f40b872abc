-- The way into Python. Errors come back as data, because one raised by PL/Python carries a traceback.
CREATE OR REPLACE FUNCTION data_agent_internal.python(
  entry text, schemas text[], arguments text[],
  OUT results text[], OUT code text, OUT message text, OUT detail text, OUT hint text
) LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $$
if GD.get("data_agent.folder") != "{{runtime}}":
    import runpy
    try:
        boot = runpy.run_path("data_agent/{{runtime}}/data_agent/runtime/backend/boot.py")
        boot["load"](GD, "{{runtime}}", "{{wheels}}")
    except (OSError, ImportError) as error:
        return None, "55000", f"the data_agent runtime cannot be loaded: {error}", "", \
            "Reconnect. If that does not help (after a restore, or on a new server), run `data-agent install`."
return GD["data_agent.call"](entry, schemas, arguments)
$$;

-- No SET clause, so that it sees the caller's search path. Every name in it is qualified instead.
CREATE OR REPLACE FUNCTION data_agent_internal.call_for_rows(entry text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
  outcome pg_catalog.record := data_agent_internal.python(entry, pg_catalog.current_schemas(false)::pg_catalog.text[], arguments);
BEGIN
  IF outcome.code IS NULL THEN
    RETURN outcome.results;
  ELSIF outcome.detail OPERATOR(pg_catalog.=) '' THEN
    RAISE USING ERRCODE = outcome.code, MESSAGE = outcome.message, HINT = outcome.hint;
  END IF;
  RAISE USING ERRCODE = outcome.code, MESSAGE = outcome.message, HINT = outcome.hint, DETAIL = outcome.detail;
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
