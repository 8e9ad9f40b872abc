-- A search service's keyword index is a pair of tables of its own: see internal/060_search.sql.
-- Its table of vectors is made by the first refresh, since only the model knows their length.
CREATE TABLE data_agent_internal.search_vectors (
  definition_id uuid PRIMARY KEY REFERENCES data_agent_internal.definitions ON DELETE CASCADE,
  model text NOT NULL,  -- what made the vectors: those of another model cannot be compared with them
  dimensions integer NOT NULL
);
