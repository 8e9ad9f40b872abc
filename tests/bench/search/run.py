"""Search quality, speed, index size and write cost on SciFact. Prints Markdown, and fails when a target is missed."""

import argparse
import csv
import gzip
import json
import math
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import mean, median

from uv import find_uv_bin

sys.path.extend(map(str, Path(__file__).absolute().parents[1:3]))

from report import figure, in_turn, ms, table, timed, verdict

from data_agent.installer.install import install
from data_agent.sandbox import programs
from support import clusters
from support.database import Database

KEYWORD_TARGET, HYBRID_TARGET, SPEED_TARGET = 0.70, 0.74, 2
INSERTED_ROWS = 100
SPEC = {"title_column": "title", "text_columns": ["body"], "attributes": ["number"]}
OURS = "SELECT * FROM search(%s, %s)"
# As PostgreSQL's manual advises: a stored tsvector with a GIN index. It is kept out of TOAST, which is faster still.
BASELINE = """
SELECT id, title, body, ts_rank(words, query) AS score
FROM ranked, CAST(replace(plainto_tsquery('english', %s)::text, '&', '|') AS tsquery) AS query
WHERE words @@ query ORDER BY score DESC LIMIT 10
"""
TABLES = """
DROP TABLE IF EXISTS plain, ranked, documents;
CREATE TABLE plain (id text PRIMARY KEY, number int, title text, body text);
CREATE TABLE documents (LIKE plain INCLUDING ALL);
CREATE TABLE ranked (LIKE plain INCLUDING ALL,
  words tsvector GENERATED ALWAYS AS (to_tsvector('english', title || ' ' || body)) STORED)
  WITH (toast_tuple_target = 8160);
INSERT INTO documents SELECT id || repeat('+', copy), row_number() OVER (), title, body
FROM generate_series(0, {copies} - 1) AS copy, corpus;
INSERT INTO plain TABLE documents;
INSERT INTO ranked TABLE documents;
CREATE INDEX ranked_words ON ranked USING gin (words);
ALTER TABLE documents ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON documents USING (number % 100 = 0);
GRANT SELECT ON documents TO alice;
"""
INDEX_BYTES = """
SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relnamespace = 'data_agent_internal'::regnamespace AND relkind = 'r' AND relname ~ %s
"""


class Judged:
    def __init__(self, folder):
        with (folder / "queries.jsonl").open() as lines:
            self.queries = {each["id"]: each["text"] for each in map(json.loads, lines)}
        self.gains = {query: {} for query in self.queries}
        with (folder / "qrels.tsv").open() as lines:
            for row in csv.DictReader(lines, delimiter="\t"):
                self.gains[row["query-id"]][row["corpus-id"]] = int(row["score"])

    def ndcg(self, session, sql, *arguments):
        """Of the ten rows returned. A document's second passage takes a place and earns nothing."""
        scores = []
        for query, text in self.queries.items():
            unseen = dict(self.gains[query])
            found = [unseen.pop(doc_id, 0) for doc_id in session.column(sql, *arguments, text)]
            scores.append(discounted(found) / discounted(sorted(self.gains[query].values(), reverse=True)))
        return mean(scores)


def discounted(gains):
    return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains[:10]))


def load_corpus(session, folder):
    session.do("CREATE EXTENSION vector; CREATE TABLE corpus (id text PRIMARY KEY, title text, body text)")
    with session.connection.cursor().copy("COPY corpus FROM STDIN") as copy, gzip.open(folder / "corpus.jsonl.gz") as f:
        for each in map(json.loads, f):
            copy.write_row((each["id"], each["title"], each["text"]))


def build(session, copies):
    session.do("SELECT drop_search_service('keyword', if_exists => true)")
    session.do(TABLES.format(copies=copies))
    seconds, _ = timed(session.create, "search_service", "keyword", SPEC | {"table": "documents"})
    session.grant("search_service", "keyword", "alice")
    session.do("VACUUM ANALYZE")
    return seconds


def side_by_side(ways, inputs, rounds=3):
    """Each way's seconds for each input, at its best of a few rounds taken in turn."""
    best = {name: [] for name in ways}
    for given in inputs:
        taken = {name: [] for name in ways}
        for name in in_turn(ways, rounds):
            taken[name].append(timed(ways[name], given)[0])
        for name in ways:
            best[name].append(min(taken[name]))
    return best


def measure_size(db, judged, copies, results):
    session = db.postgres
    built = build(session, copies)
    queries = list(judged.queries.values())
    if copies == 1:
        results["ts_rank"] = judged.ndcg(session, BASELINE)
        results["keyword"] = judged.ndcg(session, OURS, "keyword")
    else:
        queries = queries[::3]
    on_gin = db.connect()
    on_gin.do("SET enable_seqscan = off")
    ways = {"ours": partial(session.rows, OURS, "keyword"), "baseline": partial(on_gin.rows, BASELINE)}
    searches = side_by_side(ways | {"hidden": partial(db.alice.rows, OURS, "keyword")}, queries, rounds=2)
    ratio = sum(searches["baseline"]) / sum(searches["ours"])
    results["ratios"].append(ratio)
    column = {
        "Documents": f"{session.value('SELECT count(*) FROM documents'):,}",
        "`search`, mean": ms(mean(searches["ours"])),
        "Any-word `ts_rank` on GIN, mean": ms(mean(searches["baseline"])),
        f"Times faster (target {SPEED_TARGET})": f"{ratio:.1f}, {verdict(ratio >= SPEED_TARGET)}",
        "`search` with 99% of rows hidden, mean": ms(mean(searches["hidden"])),
        "Building the index": f"{figure(built)} s",
        "Text": megabytes(session.value("SELECT sum(octet_length(title || body)) FROM documents")),
        "Our index": megabytes(session.value(INDEX_BYTES, "_(passages|postings)$")),
        "`tsvector` column and GIN": megabytes(
            session.value("SELECT pg_total_relation_size('ranked') - pg_total_relation_size('plain')")
        ),
    }
    inserts = {
        label: partial(session.do, f"INSERT INTO {name} VALUES (gen_random_uuid(), 0, %s, %s)")
        for label, name in (("no index", "plain"), ("our index", "documents"), ("`tsvector` and GIN", "ranked"))
    }
    rows = session.rows("SELECT title, body FROM corpus LIMIT %s", INSERTED_ROWS)
    taken = side_by_side({label: lambda row, do=do: do(*row) for label, do in inserts.items()}, rows, rounds=1)
    return column | {f"One `INSERT`, {label}, median": ms(median(each)) for label, each in taken.items()}


def megabytes(size):
    return f"{figure(size / 2**20)} MB"


@contextmanager
def embeddings_server():
    script = Path(__file__).with_name("embeddings_server.py")
    command = [find_uv_bin(), "run", "--quiet", "--no-project", "--script", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip() or sys.exit("The embeddings server did not start.")


def measure_hybrid(session, judged, results):
    with embeddings_server() as url:
        session.create("model", "all-MiniLM-L6-v2", {"base_url": url})
        spec = {"table": "corpus", "title_column": "title", "text_columns": ["body"]}
        session.create("search_service", "hybrid", spec | {"embedding_model": "all-MiniLM-L6-v2"})
        seconds, _ = timed(session.do, "CALL refresh_search_service_in_steps('hybrid')")
        session.do("VACUUM ANALYZE")
        session.notices.clear()
        asking, results["hybrid"] = timed(judged.ndcg, session, OURS, "hybrid")
        assert not session.notices, session.notices[0]
    return (
        f"Embedding took {figure(seconds)} s, and the vectors with their HNSW index take "
        f"{megabytes(session.value(INDEX_BYTES, '_vectors$'))}. "
        f"A hybrid search takes {ms(asking / len(judged.queries))} with the query's embedding."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--keyword-only", action="store_true", help="skip the embeddings, which take minutes")
    options = parser.parse_args()
    folder = options.data / "retrieval"
    judged, results = Judged(folder), {"ratios": []}
    settings = {"shared_buffers": "1GB", "max_wal_size": "8GB", "fsync": "off", "max_parallel_workers_per_gather": 0}
    with clusters.new_cluster(programs.postgres(), jit="off", **settings) as cluster:
        clusters.add_roles(cluster)
        db = Database(cluster, "postgres")
        install(db.url)
        load_corpus(db.postgres, folder)
        small, large = (measure_size(db, judged, copies, results) for copies in (1, 10))
        rows = [[label, small[label], large[label]] for label in small]
        table("Speed and size", ["", "SciFact", "Ten copies"], rows)
        remark = "" if options.keyword_only else measure_hybrid(db.postgres, judged, results)
        db.close()
    targets = {"keyword": KEYWORD_TARGET} | ({} if options.keyword_only else {"hybrid": HYBRID_TARGET})
    met = {name: results[name] >= target for name, target in targets.items()}
    rows = [[name, f"{results[name]:.3f}", f"{target:.2f}, {verdict(met[name])}"] for name, target in targets.items()]
    table("Quality", ["Ranking", "nDCG@10", "Target"], [["any-word `ts_rank`", f"{results['ts_rank']:.3f}", ""], *rows])
    print(f"\n{remark}")
    sys.exit(0 if all(met.values()) and min(results["ratios"]) >= SPEED_TARGET else 1)


if __name__ == "__main__":
    main()
