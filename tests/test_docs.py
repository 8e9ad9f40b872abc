"""The manual is true: its ```sql blocks run in order, as a superuser, beside the sample shop."""

import os
import re
from pathlib import Path

import pglast
import pytest

from data_agent.sandbox import sample
from support import reference

ROOT = Path(__file__).parent.parent
# A ```text block right after an example is its output.
EXAMPLE = re.compile(r"^```sql\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_sql_examples_run_and_print_what_is_shown(db, model, page):
    session = db.postgres
    sample.stock(session.connection)
    model.otherwise = "A scripted answer."
    for block, shown in EXAMPLE.findall(page.read_text()):
        assert "provider:" not in block or "base_url" in block, "an example model must name its base_url"
        # Every address leads to the scripted server, so that no example leaves this machine.
        for statement in pglast.split(re.sub(r"https?://[^\s\"',}]+", model.url, block)):
            cursor = session.do(statement)
        if shown:
            lines = [
                line for row in cursor.fetchall() for cell in row if cell is not None for line in str(cell).splitlines()
            ]
            assert lines
            assert [line for line in lines if line not in shown] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text())]
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, link)
    assert {page.name for page in ROOT.glob("docs/*.md")} <= {
        Path(link).name for page, link in links if page.name == "README.md"
    }


def test_the_reference_is_what_the_installed_objects_say(db):
    page = ROOT / "docs/reference.md"
    if os.environ.get("REGENERATE"):
        page.write_text(reference.generate(db.postgres))
    assert page.read_text() == reference.generate(db.postgres), "run `make generated`"
