"""Snowflake's execution_environment, of which only the timeout means anything here."""

from typing import Annotated

from msgspec import Meta, Struct

DEFAULT_SECONDS = 30.0


class Environment(Struct):
    query_timeout: Annotated[float, Meta(ge=0, le=604_800)] = 0

    @property
    def seconds(self) -> float:
        return self.query_timeout or DEFAULT_SECONDS
