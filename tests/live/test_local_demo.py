"""`demo --local`, with a model that is just large enough to go through the motions."""

import json
import os
import shutil
import tempfile
import urllib.request
from pathlib import Path

import pytest

from data_agent.sandbox import programs as conda
from support.database import cli

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def sandbox(programs):
    home = Path(tempfile.mkdtemp(prefix="data-agent-"))
    home.chmod(0o755)
    for prefix in (programs.parent, conda.provide("ollama", ["ollama * cpu*"]).parent):
        (home / prefix.name).symlink_to(prefix)
    environment = os.environ | {"DATA_AGENT_HOME": str(home)}
    yield environment
    cli("sandbox", "down", "--delete", env=environment)
    shutil.rmtree(home)


def test_a_model_from_the_hub_is_served_for_as_long_as_the_sandbox_runs(sandbox):
    assert "there is no file" in cli("demo", "--local", "absent.gguf", env=sandbox).stderr
    shown = cli("demo", "--local", MODEL, env=sandbox)
    assert shown.returncode == 0, shown.stderr
    assert "Model: smollm2-135m-instruct:" in shown.stdout and "auditor was granted" in shown.stdout

    def says_paris():
        sql = "SELECT spec FROM dba_ai_agent_models WHERE model_name = 'sandbox_ollama'"
        spec = json.loads(cli("sandbox", "psql", "-Atc", sql, env=sandbox).stdout)
        asked = [{"role": "user", "content": "What is the capital of France?"}]
        body = json.dumps({"model": spec["model"], "messages": asked, "temperature": 0, "max_tokens": 30}).encode()
        with urllib.request.urlopen(f"{spec['base_url']}/chat/completions", body) as reply:
            choice = json.load(reply)["choices"][0]
        return "Paris" in choice["message"]["content"], spec["base_url"]

    is_right, url = says_paris()
    assert is_right
    cli("sandbox", "down", env=sandbox)
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(url)
    assert "Model: builtin" in cli("demo", env=sandbox).stdout
    assert says_paris() == (True, url)
