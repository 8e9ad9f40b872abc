"""Each page's ```sql blocks run in order, as a superuser, beside the sample shop."""

import re
from pathlib import Path

import pytest

from data_agent.sandbox import sample

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```sql\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_sql_examples_run(db, model, page):
    session = db.postgres
    sample.stock(session.connection)
    model.otherwise = "A scripted answer."
    for block in BLOCK.findall(page.read_text()):
        assert "provider:" not in block or "base_url" in block, "an example model must name its base_url"
        # Every address leads to the scripted server, so that no example leaves this machine.
        assert session.do(re.sub(r"https?://[^\s\"',}]+", model.url, block)).statusmessage
