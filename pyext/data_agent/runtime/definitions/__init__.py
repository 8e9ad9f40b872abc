"""Reading, checking, storing and resolving definitions."""
