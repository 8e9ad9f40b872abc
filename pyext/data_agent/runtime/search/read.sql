-- Reads the text of passages from the table. It runs as the caller and on its search path, so every name is qualified.
--   $1  the ids of the rows    $2  a JSON object that maps each wanted row version to the spans of that row's passages
-- Each OFFSET 0 keeps a row's text from being computed once for each span.
SELECT wanted.id, wanted.start, wanted.size, shown_id AS doc_id, shown_title AS doc_title,
       pg_catalog.substr(bytes, wanted.start, wanted.size) AS piece
FROM (
  SELECT shown_id, shown_title, pg_catalog.convert_to(body, pg_catalog.getdatabaseencoding()) AS bytes, {version} AS version
  FROM (SELECT {fields}, pg_catalog.concat({id}) AS shown_id, data_agent_internal.first_characters(pg_catalog.concat({title}), 1000) AS shown_title
        {rows} OFFSET 0) AS found
  OFFSET 0
) AS documents,
pg_catalog.jsonb_to_recordset((SELECT $2::pg_catalog.jsonb) OPERATOR(pg_catalog.->) version)
  AS wanted (id bigint, start integer, size integer)
