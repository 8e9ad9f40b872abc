-- How a run that succeeded came by its answer. Runs from before this migration have none.
ALTER TABLE data_agent_internal.visible_runs ADD COLUMN outcome text;
