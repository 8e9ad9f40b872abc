-- Creates one service's index: its tables and its trigger functions. Index.sql fills in the names.
-- The index holds no text, only terms and where each passage lies in its row.
CREATE TABLE {index}_passages (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  doc_key bigint NOT NULL,  -- see search_key
  place integer NOT NULL,  -- among the passages of its row, from 0
  words smallint NOT NULL,
  is_html boolean NOT NULL,
  digest bytea NOT NULL,
  doc_id text COLLATE "C" NOT NULL,
  spans integer[] NOT NULL,  -- pairs of a start, from 1, and a size, in bytes of the row's text
  terms bytea NOT NULL  -- compressed, and kept only to remove its postings again
);
CREATE INDEX ON {index}_passages (doc_key, digest, place, id) INCLUDE (words);

-- Each term's postings, a block to a row. runtime/indexing/postings.py has their format.
CREATE TABLE {index}_blocks (
  block integer NOT NULL,
  passages integer NOT NULL,  -- its postings less its removals
  words integer NOT NULL,  -- the same for their lengths, but only for the term that every passage holds
  term text COLLATE "C" NOT NULL,
  postings bytea NOT NULL  -- four bytes each, with the lowest byte first
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON {index}_blocks (term, block);

-- These two hold postings on their way to the blocks, as runtime/indexing/merging.py describes. Their rows are few and
-- short-lived.
CREATE SEQUENCE {index}_writes;
CREATE TABLE {index}_newest (
  number bigint DEFAULT nextval('{index}_writes') PRIMARY KEY,
  passage bigint NOT NULL,
  words smallint NOT NULL,
  counts jsonb NOT NULL  -- of each term, which are all 0 if the passage was removed
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
ALTER SEQUENCE {index}_writes OWNED BY {index}_newest.number;

CREATE TABLE {index}_recent (
  bucket smallint NOT NULL,
  postings jsonb NOT NULL  -- of each term, as 16 hexadecimal digits apiece
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
CREATE INDEX ON {index}_recent (bucket);

-- One row until the index is built. Rows are taken in the order of their ids.
CREATE TABLE {index}_build (last_id text, rows bigint PRIMARY KEY);

-- Compression would save little, and slow every search. Without a replica identity, a publication for all tables would
-- forbid deleting rows.
ALTER TABLE {index}_blocks ALTER postings SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
ALTER TABLE {index}_recent ALTER postings SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
ALTER TABLE {index}_newest ALTER counts SET STORAGE EXTERNAL;

-- Each index has its own trigger functions. We may not drop triggers from a user's table, but dropping these does that.
CREATE OR REPLACE FUNCTION {index}_follow() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM data_agent_internal.search_follow('{prefix}', tg_relid, tg_op, old, new);
  RETURN NULL;
END
$$;
GRANT EXECUTE ON FUNCTION {index}_follow TO PUBLIC;

CREATE OR REPLACE FUNCTION {index}_anchor() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF tg_op = 'TRUNCATE' THEN
    PERFORM data_agent_internal.search_empty('{prefix}');
  END IF;
  RETURN NULL;
END
$$;
REVOKE EXECUTE ON FUNCTION {index}_anchor FROM PUBLIC;
