-- Joins some blocks' postings end to end. `sizes` has each block's number and its size in bytes, in the same order.
SELECT string_agg(int4send(block) || int4send(length(postings)), '') AS sizes, string_agg(postings, '') AS postings,
       bool_or(4 * passages <> length(postings)) AS has_removals
FROM {index}_blocks
