"""Snowflake's published schema of a response."""

import yaml
from jsonschema import Draft202012Validator


def message_validator(data):
    document = yaml.safe_load((data / "cortex/cortexagent-run.yaml").read_text())
    schemas = document["components"]["schemas"]
    # Our one stated difference: a SQL NULL is JSON null.
    schemas["ResultSet"]["properties"]["data"]["items"]["items"]["type"] = ["string", "null"]
    return Draft202012Validator({"$ref": "#/components/schemas/Message", "components": {"schemas": schemas}})
