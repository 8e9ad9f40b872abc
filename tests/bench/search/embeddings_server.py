# /// script
# dependencies = ["huggingface_hub", "numpy", "onnxruntime", "tokenizers>=0.20,<0.23"]
# ///
"""all-MiniLM-L6-v2 behind an OpenAI-compatible /embeddings endpoint on loopback. Prints its base_url when it is up."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENS = 256  # What the model was trained on, and what sentence-transformers cuts its input to.

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_truncation(TOKENS)
tokenizer.no_padding()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"), options)
one_at_a_time = threading.Lock()


def embed(text):
    ids = numpy.array([tokenizer.encode(text).ids])
    given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
    pooled = session.run(None, given)[0][0].mean(axis=0)
    return (pooled / numpy.linalg.norm(pooled)).tolist()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        with one_at_a_time:
            data = [{"index": place, "embedding": embed(text)} for place, text in enumerate(texts)]
        body = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
sys.stdin.read()  # It ends with the benchmark that started it.
