-- Finds the passages that meet a condition, each with the version of its row. Any parameters are the condition's.
--
-- Identical rows have the same digest, so each passage of theirs is indexed once for each row, and a removed row may
-- have left a copy behind. The nth newest copy is matched with the nth such row that the caller can see. So one visible
-- row never makes the copies of a hidden or removed twin count. is_asked is false for a copy that was only found as a twin.
SELECT id, doc_id, spans, is_html, concat(encode(digest, 'hex'), ':', copy) AS version, id = ANY (ids) AS is_asked
FROM (
  SELECT doc_key, digest, place, array_agg(id) AS ids FROM (SELECT * FROM {index}_passages WHERE {where}) AS chosen
  GROUP BY doc_key, digest, place
) AS asked, LATERAL (
  SELECT id, doc_id, spans, is_html, row_number() OVER (ORDER BY id DESC) AS copy FROM {index}_passages AS p
  WHERE p.doc_key = asked.doc_key AND p.digest = asked.digest AND p.place = asked.place
) AS copies
