"""Measures the size of each engine's index, and the time of its queries and writes, over one set of documents."""

import random
from dataclasses import dataclass
from functools import partial

import engines
from report import in_turn, timed

# GIN merges its pending list about once in 3,000 of these rows, so fewer would hide that work from the mean.
INSERTS = 5_000
NEW_CONNECTIONS = 15
# The share of the rows that are inserted, updated and deleted before the queries are timed again. At least INSERTS.
CHANGED_SHARE = 0.02
CHANGED_AT_ONCE = 100
WARM_UP_QUERIES = 10
# ts_rank takes seconds over a million documents, so it gets every nth query, by the most documents for each n.
QUERY_STEPS = {20_000: 1, 200_000: 2, float("inf"): 6}
TABLES = {"ours": "documents", "gin": "ranked", "plain": "plain"}

INSERT = "INSERT INTO {} VALUES (%s, %s, %s)"
GIVEN = "unnest(%s::bigint[], %s::text[], %s::text[]) AS given (id, title, body)"
INSERT_MANY = f"INSERT INTO documents SELECT * FROM {GIVEN}"
UPDATE_MANY = f"UPDATE documents SET title = given.title, body = given.body FROM {GIVEN} WHERE documents.id = given.id"
DELETE_MANY = "DELETE FROM documents WHERE id = ANY (%s::bigint[])"


@dataclass
class Measured:
    """Each dictionary is by engine. A list holds the seconds of each query or insert."""

    documents: int
    text_bytes: int
    index_bytes: dict[str, int]
    build_seconds: dict[str, float]
    queries: dict[str, list[float]]
    queries_beside_gin: dict[str, list[float]]
    inserts: dict[str, list[float]]
    first_inserts: dict[str, list[float]]
    changed_rows: int


def measure(db, documents, queries, tickets):
    """`tickets` supplies the text of new and changed rows."""
    titles = [title for _, title, _ in documents[:WARM_UP_QUERIES]]
    step = next(step for most, step in QUERY_STEPS.items() if len(documents) <= most)

    def time_queries(ways, asked):
        # A connection sees each query once, so no cache of earlier results can help it.
        side_by_side(ways, titles)
        return side_by_side(ways, asked)

    with engines.built(db, documents) as (ours, tantivy, gin):
        named = {"ours": ours, "gin": gin, "tantivy": tantivy}
        index_bytes = {name: engine.size() for name, engine in named.items()}
        ways = {"ours": ours.searcher(), "99% hidden": ours.searcher("alice"), "half hidden": ours.searcher("bob")}
        assert {int(row[0]) % 100 for title in titles for row in ways["99% hidden"](title)} == {7}
        query_seconds = time_queries(ways | {"tantivy": tantivy.search}, queries)
        beside_gin = time_queries({"ours": ours.searcher(), "gin": gin.search}, queries[::step])

        ids = [number for number, _, _ in documents]
        writer = Writer(db, ids, tickets)
        inserts, first_inserts = writer.time_inserts(), writer.time_first_inserts()
        changed_rows = max(INSERTS, round(CHANGED_SHARE * len(documents)))
        writer.change(changed_rows)
        index_bytes["changed"] = ours.size()
        query_seconds |= time_queries({"changed": ours.searcher()}, queries)
    return Measured(
        documents=len(documents),
        text_bytes=sum(len(f"{title}{body}".encode()) for _, title, body in documents),
        index_bytes=index_bytes,
        build_seconds={name: engine.build_seconds for name, engine in named.items()},
        queries=query_seconds,
        queries_beside_gin=beside_gin,
        inserts=inserts,
        first_inserts=first_inserts,
        changed_rows=changed_rows,
    )


def side_by_side(ways, inputs):
    """Each way's seconds for each input, taken in turn."""
    seconds = {name: [] for name in ways}
    for name in in_turn(ways, len(inputs)):
        seconds[name].append(timed(ways[name], inputs[len(seconds[name])])[0])
    return seconds


class Writer:
    """Writes rows that the table has never held. Every statement commits."""

    def __init__(self, db, ids, tickets):
        self._db = db
        self._ids = sorted(ids)
        self._tickets = tickets

    def time_inserts(self):
        return side_by_side(self._inserters(), self._new_rows(INSERTS))

    def time_first_inserts(self):
        """The first INSERT of a new connection, without the time to connect."""
        samples = [side_by_side(self._inserters(), [row]) for row in self._new_rows(NEW_CONNECTIONS)]
        return {name: [sample[name][0] for sample in samples] for name in TABLES}

    def change(self, count):
        """Brings the inserted rows up to `count`, and then updates and deletes as many, chosen at random."""
        session, choose = self._db.owner, partial(random.Random(0).sample, k=count)
        inserted = self._new_rows(count - INSERTS)
        updated = self._with_text(choose(self._ids))
        deleted = [(number,) for number in choose(self._ids)]
        for sql, rows in ((INSERT_MANY, inserted), (UPDATE_MANY, updated), (DELETE_MANY, deleted)):
            for start in range(0, len(rows), CHANGED_AT_ONCE):
                session.do(sql, *map(list, zip(*rows[start : start + CHANGED_AT_ONCE], strict=True)))

    def _inserters(self):
        def inserter(table):
            session, sql = self._db.connect("owner"), INSERT.format(table)
            return lambda row: session.do(sql, *row)

        return {name: inserter(table) for name, table in TABLES.items()}

    def _new_rows(self, count):
        ids = range(self._ids[-1] + 1, self._ids[-1] + 1 + count)
        self._ids.extend(ids)
        return self._with_text(ids)

    def _with_text(self, ids):
        return [(number, *text) for number, text in zip(ids, self._tickets.take(len(ids)), strict=True)]
