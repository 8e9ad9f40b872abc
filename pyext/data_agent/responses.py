"""Reads the response of data_agent_run, on the client."""

from typing import Any

Json = dict[str, Any]


def items(response: Json, kind: str) -> list[Any]:
    return [item[kind] for item in response["content"] if item["type"] == kind]


def last_query(response: Json) -> Json | None:
    """The tool result behind the response's table."""
    shown = {table["tool_use_id"] for table in items(response, "table")}
    results = (result for result in items(response, "tool_result") if result["tool_use_id"] in shown)
    return next((result["content"][0]["json"] for result in results), None)


def text(response: Json) -> str:
    return "\n\n".join(items(response, "text"))
