WITH RECURSIVE edges AS (
  SELECT * FROM data_agent_internal.parts WHERE definition_id = ANY ($1::uuid[])
  UNION
  SELECT parts.* FROM edges JOIN data_agent_internal.parts ON parts.definition_id = edges.part_id
)
SELECT * FROM edges ORDER BY 1, 2
