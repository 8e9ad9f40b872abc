"""Runs a page's ```sql blocks in order, as a superuser, beside the sample shop."""

import re

import pglast

from data_agent.sandbox import sample

# A ```text block right after an example is its output.
EXAMPLE = re.compile(r"^```sql\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def run_examples(session, model, page):
    sample.stock(session.connection)
    model.otherwise = "A scripted answer."
    for block, shown in EXAMPLE.findall(page):
        assert "provider:" not in block or "base_url" in block, "an example model must name its base_url"
        # Every address leads to the scripted server, so that no example leaves this machine.
        for statement in pglast.split(re.sub(r"https?://[^\s\"',}]+", model.url, block)):
            cursor = session.do(statement)
        if shown:
            cells = (cell for row in cursor.fetchall() for cell in row if cell is not None)
            lines = [line for cell in cells for line in str(cell).splitlines()]
            assert lines
            assert [line for line in lines if line not in shown] == []
