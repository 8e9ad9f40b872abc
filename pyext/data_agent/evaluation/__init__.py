"""Scores an agent on questions with gold SQL."""
