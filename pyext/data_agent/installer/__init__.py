"""Deploys the schemas and the runtime through a superuser connection."""
