"""Prints the measurements as Markdown, beside their targets."""

from statistics import mean, median

from quality import RERANK_DEPTH, gain
from report import figure, ms, table, verdict
from speed import INSERTS

MOST_SIZE = 2
MOST_INSERT = 1.5
MOST_HIDDEN = 2
MOST_GROWTH = 3
GROWTH_SIZES = (100_000, 1_000_000)
# How many times faster than ts_rank a query must be: below 100,000 documents, and from there on.
LEAST_FASTER = (4, 20)
LEAST_NDCG = {"keyword": 0.708, "hybrid": 0.745}
RANKINGS = {"gin": "Any-word `ts_rank`", "tantivy": "Tantivy", "keyword": "Keyword", "hybrid": "Hybrid"}


class Results:
    def __init__(self):
        self.all_met = True

    def print_quality(self, quality):
        rows = []
        for name, scores in quality.scores.items():
            score, least = round(mean(scores), 3), LEAST_NDCG.get(name)
            rows.append([RANKINGS[name], f"{score:.3f}", f"{least}, {self._verdict(score >= least)}" if least else ""])
        table("Quality", ["Ranking", "nDCG@10", "Target"], rows)
        if quality.vector_bytes:
            print(f"\nThe vectors and their HNSW index take {megabytes(quality.vector_bytes)}.")
            print(f"A hybrid search takes {ms(quality.hybrid_seconds)} on average, with the query's embedding.")
        if quality.reranked:
            rows = [
                [RANKINGS[name], f"{mean(after):.3f}", "{:+.3f} ({:+.3f} to {:+.3f})".format(*gain(before, after))]
                for name, after in quality.reranked.items()
                for before in [quality.scores[name]]
            ]
            table(f"The best {RERANK_DEPTH}, reranked", ["Ranking", "nDCG@10", "Gain, with its 95% interval"], rows)

    def print_speed(self, sizes):
        columns = [self._column(measured) for measured in sizes]
        rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
        table("Speed and size", ["Documents", *(f"{measured.documents:,}" for measured in sizes)], rows)
        print("\nA pair of figures is the median and the mean. A target is met only if both meet it.")
        queries = {measured.documents: measured.queries for measured in sizes}
        if set(GROWTH_SIZES) <= set(queries):
            small, large = GROWTH_SIZES
            ours, tantivy = (
                median(queries[large][name]) / median(queries[small][name]) for name in ("ours", "tantivy")
            )
            print(
                f"From {small:,} to {large:,} documents, the median `search` grows {ours:.1f} times "
                f"(at most {MOST_GROWTH}, {self._verdict(ours <= MOST_GROWTH)}), and Tantivy's {tantivy:.1f} times."
            )

    def _column(self, measured):
        queries, beside, inserts = measured.queries, measured.queries_beside_gin, measured.inserts
        size = {name: each / measured.text_bytes for name, each in measured.index_bytes.items()}
        build = {name: f"{figure(seconds)} s" for name, seconds in measured.build_seconds.items()}
        first = {name: ms(median(seconds)) for name, seconds in measured.first_inserts.items()}
        faster, least = ratios(beside["gin"], beside["ours"]), LEAST_FASTER[measured.documents >= GROWTH_SIZES[0]]
        return {
            "Text": megabytes(measured.text_bytes),
            f"Our index against the text (at most {MOST_SIZE}x)": self._at_most([size["ours"]], MOST_SIZE),
            "`tsvector` and GIN against the text": times([size["gin"]]),
            "Tantivy against the text, which it also stores": times([size["tantivy"]]),
            "Building our index": build["ours"],
            "Building `tsvector` and GIN": build["gin"],
            "Building Tantivy's index": build["tantivy"],
            "`search`": averages(queries["ours"]),
            "Tantivy, in process": averages(queries["tantivy"]),
            "Queries that `ts_rank` was also asked": str(len(beside["gin"])),
            "`search`, on those": averages(beside["ours"]),
            "Any-word `ts_rank` on GIN": averages(beside["gin"]),
            "Times faster than `ts_rank`": f"{times(faster)}, target {least}x, {self._verdict(min(faster) >= least)}",
            "`search` with 99% of the rows hidden": averages(queries["99% hidden"]),
            f"99% hidden against none (at most {MOST_HIDDEN}x)": self._at_most(
                ratios(queries["99% hidden"], queries["ours"]), MOST_HIDDEN
            ),
            "`search` with half of the rows hidden": averages(queries["half hidden"]),
            "Half hidden against none": times(ratios(queries["half hidden"], queries["ours"])),
            f"One `INSERT` of {INSERTS:,}, with our index": averages(inserts["ours"]),
            "With `tsvector` and GIN": averages(inserts["gin"]),
            "With neither": averages(inserts["plain"]),
            f"Ours against GIN (at most {MOST_INSERT}x)": self._at_most(
                ratios(inserts["ours"], inserts["gin"]), MOST_INSERT
            ),
            "A connection's first `INSERT`, with our index, median": first["ours"],
            "The same with `tsvector` and GIN": first["gin"],
            "Rows then inserted, updated and deleted, each": f"{measured.changed_rows:,}",
            "`search` after that, without `VACUUM`": averages(queries["changed"]),
            "Our index after that, against the text": times([size["changed"]]),
        }

    def _at_most(self, numbers, most):
        return f"{times(numbers)}, {self._verdict(max(numbers) <= most)}"

    def _verdict(self, met):
        self.all_met &= met
        return verdict(met)


def ratios(seconds, others):
    return [average(seconds) / average(others) for average in (median, mean)]


def averages(seconds):
    return f"{figure(median(seconds) * 1000)} / {ms(mean(seconds))}"


def times(numbers):
    return " / ".join(f"{figure(number)}x" for number in numbers)


def megabytes(size):
    return f"{figure(size / 2**20)} MB"
