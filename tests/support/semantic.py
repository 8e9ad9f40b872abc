"""Short ways to write semantic models, and to compare their answers with plain SQL."""

from data_agent.sandbox import sample


def table(name, base=None, key=None, **parts):
    """Lists take a name, or `name = expr`, for an entry."""

    def entry(text):
        return dict(zip(("name", "expr"), text.split(" = ", 1), strict=False)) if isinstance(text, str) else text

    spec = {"name": name, "base_table": {"table": base or name}}
    spec |= {"primary_key": {"columns": key.split()}} if key else {}
    return spec | {kind: list(map(entry, entries)) for kind, entries in parts.items()}


def link(left, right, **more):
    (left_table, left_column), (right_table, right_column) = left.split("."), right.split(".")
    pair = {"left_column": left_column, "right_column": right_column}
    return {"left_table": left_table, "right_table": right_table, "relationship_columns": [pair], **more}


def analyst(session, spec=None, **resource):
    """The agent `analyst`, whose tool `sales` is over this spec or this resource."""
    if spec:
        session.create("semantic_model", "sales", spec, replace=True)
        resource["semantic_model"] = "sales"
    tools = [{"tool_spec": {"type": "sql", "name": "sales"}}]
    session.create("agent", "analyst", {"tools": tools, "tool_resources": {"sales": resource}}, replace=True)


def shop_analyst(session):
    """The sample shop, with `analyst` over its semantic model."""
    sample.stock(session.connection)
    analyst(session, semantic_model="shop.sales")
    return session


def mistakes(caught):
    """By its path, each mistake that the error for a spec lists."""
    return dict(line.split(": ", 1) for line in caught.value.diag.message_primary.splitlines()[1:])


def compiled(session, **arguments):
    return session.tool("analyst", "sales", **arguments)["result_set"]["data"]


def rows_of(session, sql):
    """As a result set has them."""
    result = session.connection.execute(sql).pgresult
    cells = ([result.get_value(row, column) for column in range(result.nfields)] for row in range(result.ntuples))
    return [[None if cell is None else cell.decode() for cell in row] for row in cells]
