"""Measures search beside GIN and Tantivy. Prints Markdown, and fails when a target is missed."""

import argparse
import sys
from pathlib import Path

sys.path.extend(map(str, Path(__file__).absolute().parents[1:3]))

import quality
import speed
from report import timed
from results import Results
from scifact import SciFact
from tickets import Tickets

from data_agent.installer.install import install
from data_agent.sandbox import programs
from support import clusters
from support.database import Database

TICKET_WORDS = 80
SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    # A million documents and their indexes fit in memory.
    "shared_buffers": "4GB",
    "maintenance_work_mem": "1GB",
    # Vacuums and checkpoints happen where the benchmark asks for them, and not during one engine's turn.
    "autovacuum": "off",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    # Each engine gets one core.
    "max_parallel_workers_per_gather": 0,
    "max_parallel_maintenance_workers": 0,
    "jit": "off",
}
SETUP = "CREATE EXTENSION vector; CREATE EXTENSION pg_prewarm; GRANT CREATE ON SCHEMA public TO owner"


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--sizes",
        type=int,
        nargs="*",
        default=[5183, 100_000, 1_000_000],
        help="numbers of documents: 5183 is SciFact itself, any other is generated, and none measures only quality",
    )
    parser.add_argument("--keyword-only", action="store_true", help="skip the embeddings, which take minutes once")
    parser.add_argument("--rerank", action="store_true", help="also measure a cross-encoder, which needs PyTorch")
    return parser.parse_args()


def measure_size(db, scifact, size):
    if size == len(scifact.documents):
        # The rows that are written later are as long as the abstracts.
        documents, tickets = scifact.documents, Tickets(scifact.documents, mean_words=None, seed=0)
    else:
        tickets = Tickets(scifact.documents, TICKET_WORDS, seed=0)
        documents = [(number, *text) for number, text in enumerate(tickets.take(size))]
    return speed.measure(db, documents, scifact.queries, tickets)


def main():
    options = parse_options()
    scifact, results, sizes = SciFact(options.data / "retrieval"), Results(), []
    with clusters.new_cluster(programs.postgres(), **SETTINGS) as cluster:
        clusters.add_roles(cluster)
        db = Database(cluster, "postgres")
        install(db.url)
        db.postgres.do(SETUP)
        results.print_quality(quality.measure(db, scifact, not options.keyword_only, options.rerank))
        try:
            for size in options.sizes:
                seconds, measured = timed(measure_size, db, scifact, size)
                sizes.append(measured)
                print(f"Measured {size:,} documents in {seconds:.0f} s.", file=sys.stderr)
        finally:
            # The smaller sizes are worth printing even if a larger one fails or is interrupted.
            if sizes:
                results.print_speed(sizes)
    sys.exit(0 if results.all_met else 1)


if __name__ == "__main__":
    main()
