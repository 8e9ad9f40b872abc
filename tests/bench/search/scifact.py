"""SciFact's abstracts and queries, and the score of a ranking against its judgements."""

import csv
import gzip
import json
import math

PAGE = 10


class SciFact:
    def __init__(self, folder):
        with gzip.open(folder / "corpus.jsonl.gz") as lines:
            self.documents = [(int(each["id"]), each["title"], each["text"]) for each in map(json.loads, lines)]
        with (folder / "queries.jsonl").open() as lines:
            queries = {each["id"]: each["text"] for each in map(json.loads, lines)}
        gains = {query: {} for query in queries}
        with (folder / "qrels.tsv").open() as lines:
            for row in csv.DictReader(lines, delimiter="\t"):
                gains[row["query-id"]][int(row["corpus-id"])] = int(row["score"])
        self.queries = list(queries.values())
        self._gains = list(gains.values())

    def ndcg(self, search):
        """Each query's nDCG@10. `search(query)` returns rows that begin with a document's id, best first.

        A document's second passage takes a place and earns nothing.
        """
        scores = []
        for query, gains in zip(self.queries, self._gains, strict=True):
            unseen = dict(gains)
            found = [unseen.pop(int(row[0]), 0) for row in search(query)]
            scores.append(_discounted(found) / _discounted(sorted(gains.values(), reverse=True)))
        return scores


def _discounted(gains):
    return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains[:PAGE]))
