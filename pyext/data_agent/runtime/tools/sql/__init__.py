"""The SQL tool: schema in the prompt, a guarded query out."""
