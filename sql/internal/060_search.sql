-- Keeps each search service's index in step with its table. `prefix` starts the names of one service's objects,
-- which runtime/search/create_index.sql makes. All of this runs as data_agent_owner, so it must never run code that
-- a user wrote: values become text through concat, which uses the type's own output and no cast.

-- A hash of a row's id, title and text, which identifies one version of that row. Index entries refer to this and not to
-- the id. So ids need not be unique, triggers may fire in any order, and an entry whose row is gone matches nothing.
CREATE OR REPLACE FUNCTION data_agent_internal.search_digest(doc_id text, title text, body text)
RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE
RETURN substr(sha256(convert_to(octet_length(doc_id)::text || ' ' || octet_length(title)::text || ' ' || doc_id || title || body,
                                getdatabaseencoding())), 1, 16);

-- A row as runtime/indexing takes it. It is given as bytes, because PL/Python would refuse text that is not UTF-8.
CREATE OR REPLACE FUNCTION data_agent_internal.search_document(doc_id text, title text, body text)
RETURNS bytea[] LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY[convert_to(doc_id, getdatabaseencoding()), convert_to(title, getdatabaseencoding()),
             convert_to(body, getdatabaseencoding()), data_agent_internal.search_digest(doc_id, title, body)];

-- What a row's passages are found by. An id that is a number from 0 to 10^18 - 1 is its own key, so that rows with
-- neighbouring ids are neighbours in the index. Any other has 63 bits of its hash, as a negative number.
CREATE OR REPLACE FUNCTION data_agent_internal.search_key(doc_id text)
RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN doc_id COLLATE "C" ~ '^(?:0|[1-9][0-9]{0,17})$' THEN doc_id::bigint
            ELSE ('x' || encode(sha256(convert_to(doc_id, getdatabaseencoding())), 'hex'))::bit(64)::bigint | (1::bigint << 63) END;

-- What a service indexes: its table, language and columns, and in `fields` the SQL that reads doc_id, title and body
-- from the row `row_sql`.
-- They are read from the service's anchor, a statement trigger that only create_search_service can attach.
-- PostgreSQL keeps that trigger's table, columns and language right through renames, dumps and restores, and drops it
-- with any of them. Its argument lists the places among its columns of the id, the title (or 0) and the texts.
CREATE OR REPLACE FUNCTION data_agent_internal.search_source(
  prefix text, row_sql text DEFAULT 't', OUT relation oid, OUT language oid, OUT columns text[], OUT fields text
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  anchor constant oid := to_regproc(format('data_agent_internal.%I', prefix || '_anchor'));
  name text;
BEGIN
  SELECT t.tgrelid,
         coalesce((SELECT refobjid FROM pg_depend  -- The catalog records no dependency on `simple`.
                   WHERE classid = 'pg_trigger'::regclass AND objid = t.oid AND refclassid = 'pg_ts_config'::regclass),
                  'simple'::regconfig::oid),
         -- Not from pg_attribute, where an old snapshot would find a renamed column's old name.
         ARRAY(SELECT (pg_identify_object_as_address('pg_class'::regclass, t.tgrelid, t.tgattr[place - 1])).object_names[3]
               FROM unnest(encode(substr(t.tgargs, 1, length(t.tgargs) - 1), 'escape')::integer[]) AS place)
  INTO relation, language, columns
  FROM pg_depend AS d JOIN pg_trigger AS t ON t.oid = d.objid
  WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = anchor AND d.classid = 'pg_trigger'::regclass;
  IF FOUND THEN
    fields := format(
      'pg_catalog.concat(%s.%I) COLLATE pg_catalog."C" AS doc_id, pg_catalog.concat(%s) COLLATE pg_catalog."C" AS title, '
      'pg_catalog.concat_ws(%L', row_sql, columns[1], coalesce(row_sql || '.' || quote_ident(columns[2]), 'NULL'), E'\n\n');
    FOREACH name IN ARRAY columns[3:] LOOP
      fields := fields || format(', %s.%I', row_sql, name);
    END LOOP;
    fields := fields || ') COLLATE pg_catalog."C" AS body';
  ELSIF anchor IS NOT NULL AND NOT EXISTS (SELECT FROM pg_proc WHERE oid = anchor) THEN
    RAISE 'a search index was built after this transaction took its snapshot'
    USING ERRCODE = 'serialization_failure', HINT = 'Retry the transaction.';
  END IF;
END
$$;

-- Calls `follow` in runtime/indexing/writing.py. The installer fills in that package's source, with each module after
-- those that it imports. The planner's settings are those of runtime/search/index.py.
CREATE OR REPLACE FUNCTION data_agent_internal.search_write(prefix text, language oid, old_row bytea[], new_row bytea[])
RETURNS void LANGUAGE plpython3u
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $python$
if "follow" not in SD:
    import sys, types
    package = sys.modules["data_agent_indexing"] = types.ModuleType("data_agent_indexing")
    for name, source in {{indexing}}:
        module = sys.modules["data_agent_indexing." + name] = types.ModuleType("data_agent_indexing." + name)
        module.__package__ = "data_agent_indexing"
        exec(compile(source, name + ".py", "exec"), vars(module))
        setattr(package, name, module)
    SD["follow"] = package.writing.follow
SD["follow"](prefix, language, old_row, new_row)
$python$;

CREATE OR REPLACE FUNCTION data_agent_internal.search_remove_vectors(prefix text, passages bigint[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF to_regclass(format('data_agent_internal.%I', prefix || '_vectors')) IS NOT NULL THEN
    BEGIN
      EXECUTE format('LOCK data_agent_internal.%I IN ROW EXCLUSIVE MODE NOWAIT', prefix || '_vectors');
    EXCEPTION WHEN lock_not_available OR undefined_table THEN
      -- A refresh is replacing the table of vectors, and holds its lock for as long as the embedding model takes. The
      -- writer must not wait for that, so the vectors stay until the next refresh removes them.
      RETURN;
    END;
    EXECUTE format('DELETE FROM data_agent_internal.%I WHERE passage = ANY ($1)', prefix || '_vectors') USING passages;
  END IF;
END
$$;

-- Updates the index for one changed row. The row triggers pass their TG_RELID, TG_OP, OLD and NEW. It touches only this
-- row's entries, so writers never wait for each other.
CREATE OR REPLACE FUNCTION data_agent_internal.search_follow(
  prefix text, relation oid, operation text, old_row anyelement, new_row anyelement
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  source constant record := data_agent_internal.search_source(prefix, '($1)');
  read_row constant text := 'SELECT ' || source.fields;
  fields record;
  old_document bytea[];
  new_document bytea[];
BEGIN
  -- Anyone may attach the row triggers' function to a table, since creating a partition needs that right. So rows from
  -- any table but the indexed one and its partitions are ignored.
  IF source.relation IS DISTINCT FROM relation THEN
    IF NOT EXISTS (SELECT FROM pg_partition_ancestors(relation) WHERE relid = source.relation) THEN
      RETURN;
    END IF;
  END IF;
  -- A subscription to all tables also brings the publisher's entries for this row.
  IF current_setting('session_replication_role') = 'replica' THEN
    IF EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = to_regclass(format('data_agent_internal.%I', prefix || '_passages'))) THEN
      RETURN;
    END IF;
  END IF;
  IF operation <> 'INSERT' THEN
    EXECUTE read_row INTO fields USING old_row;
    old_document := data_agent_internal.search_document(fields.doc_id, fields.title, fields.body);
  END IF;
  IF operation <> 'DELETE' THEN
    EXECUTE read_row INTO fields USING new_row;
    new_document := data_agent_internal.search_document(fields.doc_id, fields.title, fields.body);
  END IF;
  PERFORM data_agent_internal.search_write(prefix, source.language, old_document, new_document);
END
$$;

CREATE OR REPLACE FUNCTION data_agent_internal.search_tables(prefix text)
RETURNS SETOF regclass LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT part FROM unnest('{_passages, _blocks, _recent, _newest, _build, _vectors}'::text[]) AS suffix,
                   to_regclass(format('data_agent_internal.%I', prefix || suffix)) AS part
  WHERE part IS NOT NULL;
END;

-- Empties the index, for TRUNCATE.
CREATE OR REPLACE FUNCTION data_agent_internal.search_empty(prefix text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  EXECUTE 'TRUNCATE ' || (SELECT string_agg(part::text, ', ') FROM data_agent_internal.search_tables(prefix) AS part);
END
$$;

-- Protects an index's tables from two roles that grants do not stop. A trigger refuses writes by pg_write_all_data. Row
-- security with no policy hides the rows from pg_read_all_data, but it also makes that role's pg_dump fail, so the index
-- has row security exactly when its table does.
CREATE OR REPLACE FUNCTION data_agent_internal.search_protect(prefix text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  hidden constant boolean := (
    SELECT relrowsecurity FROM pg_class JOIN data_agent_internal.search_source(prefix) ON oid = relation);
  part record;
BEGIN
  FOR part IN
    SELECT name, relrowsecurity FROM data_agent_internal.search_tables(prefix) AS name JOIN pg_class ON oid = name
  LOOP
    PERFORM data_agent_internal.guard_table(part.name);
    IF part.relrowsecurity <> hidden THEN
      EXECUTE format('ALTER TABLE %s %s ROW LEVEL SECURITY', part.name, CASE WHEN hidden THEN 'ENABLE' ELSE 'DISABLE' END);
    END IF;
  END LOOP;
END
$$;

-- After ALTER TABLE on an indexed table, which may have switched row security, protects its indexes again.
CREATE OR REPLACE FUNCTION data_agent_internal.search_table_altered()
RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM data_agent_internal.search_protect(left(proname, -length('_anchor')))
  FROM pg_event_trigger_ddl_commands() AS command
  JOIN pg_trigger ON command.classid = 'pg_class'::regclass AND tgrelid = command.objid
  JOIN pg_proc ON pg_proc.oid = tgfoid
  WHERE pronamespace = 'data_agent_internal'::regnamespace AND proname ~ '^search_[0-9a-f]+_anchor$';
END
$$;

DROP EVENT TRIGGER IF EXISTS data_agent_search;
CREATE EVENT TRIGGER data_agent_search ON ddl_command_end WHEN TAG IN ('ALTER TABLE')
EXECUTE FUNCTION data_agent_internal.search_table_altered();
COMMENT ON EVENT TRIGGER data_agent_search IS 'Switches row security on a search index together with its table.';

-- Indexes the rows of a partition that has just been attached, since that fires no row trigger. Unlike the rest of this
-- file it runs as the user, because only the user may read those rows. So it cannot call our other functions to find
-- the anchors. An event trigger is not told what ALTER TABLE did, so this looks for partitions that are new in this
-- transaction.
CREATE OR REPLACE FUNCTION data_agent_internal.search_partition_attached()
RETURNS event_trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  -- The attachments that this transaction has dealt with. A user who sets this only leaves its own rows out.
  handled text := coalesce(current_setting('data_agent.attached', true), '');
  attached record;
BEGIN
  IF current_setting('data_agent.enabling_triggers', true) = 'on' THEN  -- See runtime/search/enable_triggers.sql.
    RETURN;
  END IF;
  FOR attached IN
    SELECT DISTINCT left(proname, -length('_anchor')) AS prefix, inhrelid::regclass AS partition,
           format('%s:%s:%s;', proname, link.xmin, link.ctid) AS mark
    FROM pg_event_trigger_ddl_commands() AS command
    JOIN pg_inherits AS link ON command.classid = 'pg_class'::regclass AND inhparent = command.objid AND age(link.xmin) <= 0
    JOIN pg_trigger ON tgrelid IN (SELECT relid FROM pg_partition_ancestors(command.objid))
    JOIN pg_proc ON pg_proc.oid = tgfoid
    WHERE pronamespace = 'data_agent_internal'::regnamespace AND proname ~ '^search_[0-9a-f]+_anchor$'
  LOOP
    CONTINUE WHEN strpos(handled, attached.mark) > 0;
    handled := set_config('data_agent.attached', handled || attached.mark, true);
    BEGIN
      PERFORM data_agent_internal.call('search.index_partition', attached.prefix, attached.partition::oid::text);
    EXCEPTION WHEN OTHERS THEN  -- This does not catch a cancel.
      RAISE WARNING 'the rows of % cannot be searched yet: %', attached.partition, sqlerrm
      USING HINT = 'The owner of the table''s search service can call data_agent.refresh_search_service.';
    END;
  END LOOP;
END
$$;

DROP EVENT TRIGGER IF EXISTS data_agent_search_partitions;
CREATE EVENT TRIGGER data_agent_search_partitions ON ddl_command_end WHEN TAG IN ('ALTER TABLE')
EXECUTE FUNCTION data_agent_internal.search_partition_attached();
COMMENT ON EVENT TRIGGER data_agent_search_partitions IS 'Indexes the rows of a partition that is attached to a searched table.';
