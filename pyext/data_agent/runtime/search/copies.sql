-- Some passages, each with all its copies: those of identical rows, and those that outlived one. The nth newest
-- copy stands for the nth such row, so that one visible row never vouches for a hidden or removed twin.
SELECT id, doc_id, start, size, concat(encode(digest, 'hex'), ':', copy) AS version, id = ANY (ids) AS is_asked
FROM (
  SELECT digest, start, array_agg(id) AS ids FROM (SELECT * FROM {index}_passages WHERE {where}) AS chosen
  GROUP BY digest, start
) AS asked, LATERAL (
  SELECT id, doc_id, size, row_number() OVER (ORDER BY id DESC) AS copy FROM {index}_passages AS p
  WHERE p.digest = asked.digest AND p.start = asked.start
) AS copies
