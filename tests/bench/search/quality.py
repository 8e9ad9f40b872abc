"""Measures how well each ranking answers SciFact's queries."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import urlopen

import engines
import numpy
from report import timed
from uv import find_uv_bin

RERANK_DEPTH = 20
RESAMPLES = 10_000


@dataclass
class Quality:
    scores: dict[str, list[float]]  # Each query's nDCG@10, by ranking.
    reranked: dict[str, list[float]] = field(default_factory=dict)
    vector_bytes: int = 0
    hybrid_seconds: float = 0


def measure(db, scifact, with_hybrid, with_rerank):
    with engines.built(db, scifact.documents) as (ours, tantivy, gin):
        ways = {"gin": gin.search, "tantivy": tantivy.search, "keyword": ours.searcher()}
        quality = Quality({name: scifact.ndcg(search) for name, search in ways.items()})

        def candidates(service):
            search = ours.searcher(service=service, count=RERANK_DEPTH)
            return {query: search(query) for query in scifact.queries}

        to_rerank = {"keyword": candidates("keyword")}
        if with_hybrid:
            with hybrid_service(db):
                seconds, quality.scores["hybrid"] = timed(scifact.ndcg, ours.searcher(service="hybrid"))
                quality.hybrid_seconds = seconds / len(scifact.queries)
                quality.vector_bytes = ours.size(of_vectors=True)
                to_rerank["hybrid"] = candidates("hybrid")
    if with_rerank:
        with model_server("rerank_server.py") as url:
            for name, found in to_rerank.items():
                quality.reranked[name] = scifact.ndcg(lambda query, found=found: rerank(url, query, found[query]))
    return quality


@contextmanager
def model_server(script):
    """Runs the script in an environment of its own, so that only those who ask for it install a model's libraries."""
    command = [find_uv_bin(), "run", "--quiet", "--no-project", "--script", Path(__file__).with_name(script)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip() or sys.exit(f"{script} did not start.")


@contextmanager
def hybrid_service(db):
    with model_server("embeddings_server.py") as url:
        db.postgres.create("model", "minilm", {"base_url": url})
        db.postgres.grant("model", "minilm", "owner")
        db.owner.create("search_service", "hybrid", engines.SPEC | {"embedding_model": "minilm"})
        db.owner.do("CALL refresh_search_service_in_steps('hybrid')")
        db.postgres.do("VACUUM ANALYZE")
        yield
    db.owner.do("SELECT drop_search_service('hybrid')")


def rerank(url, query, rows):
    """The rows in the order of the model's scores alone."""
    request = {"query": query, "documents": [f"{title}\n{text}" for _, title, text, _ in rows]}
    with urlopen(f"{url}/rerank", json.dumps(request).encode()) as response:
        return [rows[result["index"]] for result in json.load(response)["results"]]


def gain(before, after):
    """The mean gain for a query, and its 95% interval from a paired bootstrap."""
    gains = numpy.subtract(after, before)
    resampled = numpy.random.default_rng(0).choice(gains, (RESAMPLES, len(gains))).mean(axis=1)
    return gains.mean(), *numpy.percentile(resampled, [2.5, 97.5])
