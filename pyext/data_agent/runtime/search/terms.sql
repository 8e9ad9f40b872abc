-- What the index holds for each of the terms $1, whose buckets are $2. The blocks of a term come along if they have at
-- most $3 postings, as read_blocks.sql gives them. Postings that have not reached the blocks come as eight bytes each.
WITH newest AS MATERIALIZED (SELECT passage, words, counts FROM {index}_newest WHERE number > 0)
SELECT asked.term, stored.passages, stored.words, short.sizes, short.postings, short.has_removals,
       coalesce(newest.postings, '') || coalesce(recent.postings, '') AS recent
FROM unnest($1, $2::smallint[]) AS asked (term, bucket),
LATERAL (
  SELECT coalesce(sum(passages), 0) AS passages, coalesce(sum(words), 0) AS words
  FROM {index}_blocks WHERE term = asked.term COLLATE "C"
) AS stored,
LATERAL (
  SELECT string_agg(int8send((passage << {passage_shift}) | ((counts -> asked.term)::bigint << {length_bits}) | words), '') AS postings
  FROM newest WHERE counts ? asked.term
) AS newest,
LATERAL (
  SELECT decode(string_agg(postings ->> asked.term, ''), 'hex') AS postings FROM {index}_recent WHERE bucket = asked.bucket
) AS recent,
LATERAL (
  {read_blocks} WHERE term = asked.term COLLATE "C" AND stored.passages <= $3::integer AND asked.term <> ''
) AS short
