"""Checks that each figure in an answer comes from the conversation."""
