"""The data-agent command."""
