"""Real servers from conda-forge, with a real model. It is too small to write SQL, so it checks only the protocols."""

import os
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import port_for
import pytest

from data_agent.sandbox import account, programs
from support.database import eventually

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def answers(url):
    try:
        with _direct.open(url, timeout=5):
            return True
    except OSError as error:
        getattr(error, "close", lambda: None)()
        return False


@contextmanager
def serving(command, ready_url, log, environment=None):
    with log.open("w") as output:
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)
    try:
        eventually(lambda: server.poll() is not None or answers(ready_url), seconds=120)
        assert server.poll() is None, log.read_text()[-3000:]
        yield
    finally:
        server.terminate()
        server.wait()


@pytest.fixture(scope="session")
def weights():
    folder = account.home() / MODEL.replace("/", "--")
    folder.mkdir(parents=True, exist_ok=True)
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    for name in FILES:
        if not (folder / name).exists():
            partial, _ = urllib.request.urlretrieve(f"{hub}/{MODEL}/resolve/main/{name}", folder / "partial")
            Path(partial).rename(folder / name)
    return folder


@pytest.fixture(scope="session")
def ollama_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ollama")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def ollama(weights, ollama_folder):
    """Its base_url. Importing the model as `smol` also converts it to GGUF."""
    program = programs.provide("ollama", ["ollama * cpu*"]) / "ollama"
    address = f"127.0.0.1:{port_for.select_random()}"
    environment = {"HOME": str(ollama_folder), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1", "PATH": os.defpath}
    with serving([program, "serve"], f"http://{address}/", ollama_folder / "log", environment):
        recipe = ollama_folder / "Modelfile"
        recipe.write_text(f"FROM {weights}\n{Path(__file__).with_name('Modelfile').read_text()}")
        subprocess.run([program, "create", "smol", "-f", recipe], env=environment, check=True, capture_output=True)
        yield f"http://{address}/v1"


@pytest.fixture(scope="session")
def llama_cpp(ollama, ollama_folder):
    """Its base_url. The model's own chat template drops tools, so it gets one that has them."""
    program = programs.provide("llama.cpp", ["llama.cpp * cpu*"]) / "llama-server"
    converted = max(ollama_folder.glob(".ollama/models/blobs/*"), key=lambda path: path.stat().st_size)
    gguf = ollama_folder / "smol.gguf"
    subprocess.run([program.with_name("llama-quantize"), converted, gguf, "Q8_0"], check=True, capture_output=True)
    port = port_for.select_random()
    command = [
        program,
        "--model",
        gguf,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--offline",
        "--api-key",
        "live-key",
    ]
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("tools.jinja")]
    command += ["--ctx-size", "4096", "--parallel", "1", "--threads", "1"]
    with serving(command, f"http://127.0.0.1:{port}/health", ollama_folder / "llama.log"):
        yield f"http://127.0.0.1:{port}/v1"
