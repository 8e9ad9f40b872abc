# /// script
# dependencies = ["diskcache", "huggingface_hub", "numpy", "onnxruntime", "platformdirs", "tokenizers>=0.20,<0.23"]
# ///
"""all-MiniLM-L6-v2 behind an OpenAI-compatible /embeddings endpoint."""

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from serving import cache, serve
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENS = 256  # What the model was trained on, and what sentence-transformers cuts its input to.

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_truncation(TOKENS)
tokenizer.no_padding()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"), options)


def embed(text):
    ids = numpy.array([tokenizer.encode(text).ids])
    given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
    pooled = session.run(None, given)[0][0].mean(axis=0)
    return (pooled / numpy.linalg.norm(pooled)).tolist()


embed_once = cache.memoize(f"{REPOSITORY}/{TOKENS}")(embed)


def answer(request):
    # A query comes alone and is never cached, because its embedding is part of the time that a search takes.
    compute = embed if len(request["input"]) == 1 else embed_once
    return {"data": [{"index": place, "embedding": compute(text)} for place, text in enumerate(request["input"])]}


serve(answer)
