-- The condition under which a row is its reader's own.
CREATE OR REPLACE FUNCTION pg_temp.started_by_reader() RETURNS text LANGUAGE sql
RETURN 'invoker = data_agent_internal.me() AND end_user = (SELECT data_agent_internal.end_user_of(data_agent_internal.me()))';

-- Makes dba_<name> and user_<name> from one list of columns, each [name, expression, comment].
--   [name]  is left out of the user_ view;
--   name*   is a payload: the user_ view shows it only where shows_payload holds, and auditors may not read it.
-- In the source, {runs}, {tasks} or {steps} is the rows that the reader started or owns, or all of them in a dba_ view.
-- A view whose user_filter is its only protection gets a security barrier; the others rest on row security.
CREATE OR REPLACE PROCEDURE pg_temp.publish(
  name text, purpose text, source text, columns text[],
  shows_payload text DEFAULT pg_temp.started_by_reader(),
  user_filter text DEFAULT 'true', barrier boolean DEFAULT false, audiences text[] DEFAULT '{dba,user}'
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  -- Row security says the same with an OR, which cannot be read from an index in date order. Each half of this can,
  -- provided that the conditions stand outside the union.
  started_or_owned constant text := $sql$(
    SELECT * FROM (
      SELECT *, invoker AS reader, end_user AS scope, true AS counts FROM data_agent_internal.visible_\1
      UNION ALL
      SELECT *, owner, data_agent_internal.end_user_of(data_agent_internal.me()), owner <> invoker
      FROM data_agent_internal.visible_\1
    ) AS halves
    WHERE counts AND reader = data_agent_internal.me() AND scope = (SELECT data_agent_internal.end_user_of(data_agent_internal.me()))
  )$sql$;
  audience text;
  view_name text;
  spec text[];
  column_name text;
  payload boolean;
  selected text[];
  comments text[];
BEGIN
  FOREACH audience IN ARRAY audiences LOOP
    view_name := format('data_agent.%I', audience || '_' || name);
    selected := '{}';
    comments := ARRAY[format('COMMENT ON VIEW %s IS %L', view_name, purpose)];
    FOREACH spec SLICE 1 IN ARRAY columns LOOP
      CONTINUE WHEN audience = 'user' AND spec[1] LIKE '[%';
      column_name := btrim(spec[1], '[]*');
      payload := spec[1] LIKE '%*';
      selected := selected || format(
        CASE WHEN payload AND audience = 'user' THEN 'CASE WHEN %3$s THEN %1$s END AS %2$I' ELSE '%s AS %I' END,
        spec[2], column_name, shows_payload);
      comments := comments || format('COMMENT ON COLUMN %s.%I IS %L', view_name, column_name,
                                     CASE WHEN payload THEN 'Payload: ' ELSE '' END || spec[3]);
    END LOOP;
    EXECUTE format('CREATE OR REPLACE VIEW %s WITH (security_barrier = %s) AS SELECT %s FROM %s AND (%s)',
                   view_name, (barrier AND audience = 'user')::text, array_to_string(selected, ', '),
                   regexp_replace(source, '\{(runs|tasks|steps)\}',
                                  CASE audience WHEN 'user' THEN started_or_owned ELSE 'data_agent_internal.visible_\1' END),
                   CASE audience WHEN 'user' THEN user_filter ELSE 'true' END);
    EXECUTE array_to_string(comments, ';');
  END LOOP;
END
$$;
