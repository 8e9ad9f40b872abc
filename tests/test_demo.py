"""The sandbox and the demo, through the command line."""

import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from data_agent.problem import Problem
from data_agent.sandbox import local_model
from data_agent.sandbox import programs as conda
from support import clusters
from support.database import cli
from support.model_server import Raw


@pytest.fixture
def sandbox(programs):
    """The environment for a sandbox of its own, which shares the downloaded PostgreSQL."""
    if programs != conda.folder():
        pytest.skip("the sandbox is always the newest PostgreSQL")
    home = clusters.new_folder()
    home.chmod(0o755)
    (home / programs.parent.name).symlink_to(programs.parent)
    (home / "sandbox").mkdir()  # The user's own.
    (home / "sandbox-pg18").mkdir(0o755)
    environment = os.environ | {"DATA_AGENT_HOME": str(home), "COLUMNS": "200"}
    yield environment
    assert cli("sandbox", "down", "--delete", env=environment).returncode == 0
    assert sorted(path.name for path in home.iterdir()) == [programs.parent.name, "sandbox"]
    shutil.rmtree(home)


def test_the_demo_shows_true_answers_and_history_for_each_role(sandbox, model):
    assert "sandbox up" in cli("sandbox", "url", env=sandbox).stderr
    assert "Try --local tiny" in cli("demo", "tiny", env=sandbox).stderr
    assert "takes the place of" in cli("demo", "--local", "--base-url", model.url, env=sandbox).stderr
    shown = cli("demo", env=sandbox)
    assert shown.returncode == 0, shown.stderr
    totals = []
    for role in ("head_office", "europe_sales"):
        with psycopg.connect(cli("sandbox", "url", "-U", role, env=sandbox).stdout.strip()) as connection:
            sql = "SELECT sum(amount) FROM orders WHERE ordered_on BETWEEN '2023-01-01' AND '2023-12-31'"
            totals.append(str(connection.execute(sql).fetchone()[0]))
    assert totals[0] != totals[1]
    for expected in (
        *totals,
        "Camping",
        "Source: ",
        "SQL: ",
        "a follow-up in the same thread",
        "auditor was granted",
        "sandbox psql",
    ):
        assert expected in shown.stdout
    assert "I can't" not in shown.stdout
    assert cli("sandbox", "psql", "-Atc", "SHOW listen_addresses", env=sandbox).stdout == "\n"
    assert Path(sandbox["DATA_AGENT_HOME"], "sandbox-pg18").stat().st_mode & 0o777 == 0o700

    model.will(Raw({"error": {"message": "No such model"}}, 404))
    assert "No such model" in cli("demo", "--base-url", model.url, "--model", "tiny", env=sandbox).stderr
    assert (
        cli("sandbox", "psql", "-Atc", "SELECT model_name FROM dba_ai_agent_models", env=sandbox).stdout == "builtin\n"
    )

    model.otherwise = "From the attached model."
    attached = cli("demo", "--base-url", model.url, "--model", "tiny", env=sandbox | {"DATA_AGENT_KEY": "demo-key-1"})
    assert "From the attached model." in attached.stdout
    assert (model.requests[-1]["model"], model.headers[-1]["Authorization"]) == ("tiny", "Bearer demo-key-1")


def test_only_a_model_that_must_be_imported_needs_the_extra_libraries(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "gguf", None)
    empty_ollama = SimpleNamespace(output=lambda *command: None, succeeds=lambda *command: command[0] == "pull")
    assert local_model.obtain(empty_ollama, "granite3.3:2b", print) == "granite3.3:2b"
    with pytest.raises(Problem, match="libraries that are not installed") as refused:
        local_model.obtain(empty_ollama, str(tmp_path), print)
    assert "import-models" in refused.value.remedy
