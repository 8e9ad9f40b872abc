"""The manual is true: its ```sql blocks run in order, as a superuser, beside the sample shop."""

import os
import re
from pathlib import Path

import pytest

from support import reference
from support.examples import EXAMPLE, run_examples

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_sql_examples_run_and_print_what_is_shown(db, model, page):
    run_examples(db.postgres, model, page.read_text())


def test_an_auditor_can_run_the_queries_on_history(db):
    blocks = [block for block, _ in EXAMPLE.findall((ROOT / "docs/history.md").read_text())]
    assert "dba_" in blocks[0]
    for block in blocks:
        if "data_agent.ask" not in block:
            db.auditor.do(block)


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
