"""Semantic models: their definition, the metric compiler, and the SQL tool over them."""
