"""Sends a model's key to the server without it appearing in any statement or parameter."""

from ..database import Connection, value


def set_key(connection: Connection, model: str, key: str) -> None:
    # One transaction, so that a pooler keeps both calls on one backend.
    with connection.transaction():
        pad = bytes.fromhex(value(connection, "SELECT data_agent_internal.call('admin.key_pad')"))
        padded = bytes(left ^ right for left, right in zip(key.encode(), pad, strict=False))
        connection.execute("SELECT data_agent_internal.call('admin.set_key', %s, %s)", [model, padded.hex()])
