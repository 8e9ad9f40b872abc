# /// script
# dependencies = ["diskcache", "platformdirs", "torch==2.13.*", "transformers"]
# ///
"""The cross-encoder ms-marco-MiniLM-L6-v2 behind a /rerank endpoint."""

import torch
from serving import cache, serve
from transformers import AutoModelForSequenceClassification, AutoTokenizer

REPOSITORY = "cross-encoder/ms-marco-MiniLM-L6-v2"
TOKENS = 512  # The most that the model takes, for the query and the passage together.

torch.set_num_threads(1)
tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
model = AutoModelForSequenceClassification.from_pretrained(REPOSITORY)


@cache.memoize(f"{REPOSITORY}/{TOKENS}")
@torch.inference_mode()
def relevance(query, text):
    return model(**tokenizer(query, text, truncation=True, max_length=TOKENS, return_tensors="pt")).logits.item()


def answer(request):
    scores = [relevance(request["query"], text) for text in request["documents"]]
    results = [{"index": place, "relevance_score": score} for place, score in enumerate(scores)]
    return {"results": sorted(results, key=lambda result: -result["relevance_score"])}


serve(answer)
