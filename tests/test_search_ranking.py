"""Rankings equal those of an oracle that scores every row, however much of the index a search skips."""

import math
import random
from collections import Counter, defaultdict
from unittest.mock import ANY

import pytest

from support.database import in_background
from support.searching import define, entries, hits, index_tables, refresh

WORDS = [first + second for first in "bcdfghjklm" for second in "aeiou"]
# The commonest words are in most rows, so their postings are long and span several blocks.
CHANCES = [1 / (rank + 1) ** 1.3 for rank in range(len(WORDS))]


def text(chance):
    return " ".join(chance.choices(WORDS, CHANCES, k=chance.choice([1, 2, 3, 5, 8, 21])))


def fill(shop, chance, rows):
    shop.owner.do("""
        CREATE TABLE shop.docs (id int PRIMARY KEY, body text, tenant int); GRANT SELECT ON shop.docs TO alice;
        ALTER TABLE shop.docs ENABLE ROW LEVEL SECURITY;
        CREATE POLICY few ON shop.docs USING (tenant < current_setting('app.tenants')::int)""")
    shop.owner.do(
        "INSERT INTO shop.docs SELECT n, body, n %% 100 FROM unnest(%s::text[]) WITH ORDINALITY AS given (body, n)",
        [text(chance) for _ in range(rows)],
    )
    shop.owner.do("ANALYZE shop.docs")
    define(shop, id_column="id", title_column=None, attributes=["tenant"], language="simple")


class Oracle:
    """BM25 from its definition, over the rows that a session can select."""

    def __init__(self, session):
        self.lengths, self.holding = {}, defaultdict(dict)
        for doc_id, body in session.rows("SELECT id::text, body FROM shop.docs"):
            self.lengths[doc_id] = len(body.split())
            for word, times in Counter(body.split()).items():
                self.holding[word][doc_id] = times

    def scores(self, query):
        average, scores = sum(self.lengths.values()) / len(self.lengths), Counter()
        for word in set(query.split()):
            rows = self.holding[word]
            weight = math.log(1 + (len(self.lengths) - len(rows) + 0.5) / (len(rows) + 0.5))
            for doc_id, times in rows.items():
                scores[doc_id] += weight * times / (times + 1.2 * (0.25 + 0.75 * self.lengths[doc_id] / average))
        return scores


def queries(chance, count):
    return [" ".join(chance.choices(WORDS, [*map(math.sqrt, CHANCES)], k=chance.randint(1, 7))) for _ in range(count)]


def check_against_oracle(session, chance, count):
    oracle = Oracle(session)
    for query in queries(chance, count):
        most, expected = chance.choice([1, 3, 10, 200]), oracle.scores(query)
        got = hits(session, query, most)
        assert [hit["score"] for hit in got] == pytest.approx([score for _, score in expected.most_common(most)]), query
        assert [hit["score"] for hit in got] == pytest.approx([expected[hit["doc_id"]] for hit in got]), query
        assert len({hit["doc_id"] for hit in got}) == len(got)


def test_pruned_rankings_equal_exhaustive_ones_through_writes(shop):
    chance = random.Random(16)
    fill(shop, chance, 36_000)
    check_against_oracle(shop.owner, chance, 40)

    def write(session, number):
        """Each writer has rows of its own, and some of its transactions are rolled back."""
        chance = random.Random(number)
        session.do("SET lock_timeout = '5s'")
        for turn in range(12):
            session.do(f"BEGIN ISOLATION LEVEL {chance.choice(['READ COMMITTED', 'REPEATABLE READ'])}")
            mine = f"id %% 3 = {number} AND id %% 199"
            session.do(f"UPDATE shop.docs SET body = %s WHERE {mine} = %s", text(chance), chance.randrange(20))
            session.do(f"DELETE FROM shop.docs WHERE {mine} = %s", chance.randrange(30))
            session.do(
                "INSERT INTO shop.docs SELECT %s + 3 * n, b, n FROM unnest(%s::text[]) WITH ORDINALITY AS t (b, n)",
                60_000 + 300 * turn + number,
                [text(chance) for _ in range(90)],
            )
            session.do(chance.choice(["COMMIT"] * 4 + ["ROLLBACK"]))

    for work in [in_background(write, shop.connect("owner"), number) for number in range(3)]:
        work.result()
    assert entries(shop, "recent") > 0
    check_against_oracle(shop.owner, chance, 40)
    for tenants in (1, 25):
        shop.alice.do(f"SET app.tenants = {tenants}")
        check_against_oracle(shop.alice, chance, 10)


def test_a_few_removals_leave_a_large_block_unwritten_and_many_are_merged_into_it(shop):
    chance = random.Random(9)
    fill(shop, chance, 2000)
    rows = f"SELECT xmin::text, passages FROM {index_tables(shop, 'blocks')[0]} WHERE term = '' ORDER BY 2 DESC"
    (built,) = shop.postgres.rows(rows)
    for removed in (20, 40):
        shop.owner.do("DELETE FROM shop.docs WHERE id <= %s", removed)
        refresh(shop.owner)
        assert shop.postgres.rows(rows) == [built, (ANY, -removed)]
    check_against_oracle(shop.owner, chance, 10)
    shop.owner.do("DELETE FROM shop.docs WHERE id <= 300")
    refresh(shop.owner)
    assert shop.postgres.rows(rows) == [(ANY, 1700)]


def test_a_writer_does_not_wait_for_one_that_has_merged_postings(shop):
    chance = random.Random(2)
    fill(shop, chance, 300)
    first, second = shop.connect("owner"), shop.connect("owner")
    first.do("BEGIN; UPDATE shop.docs SET body = body || ' ba' WHERE id <= 150")
    second.do("SET lock_timeout = '2s'; UPDATE shop.docs SET body = body || ' be' WHERE id > 150")
    first.do("SELECT refresh_search_service('shop.finder')")
    second.do("DELETE FROM shop.docs WHERE id > 170")
    first.do("COMMIT")
    check_against_oracle(shop.owner, chance, 10)


def test_a_load_under_an_old_snapshot_leaves_no_backlog_and_a_backlog_is_merged_in_parts(shop):
    chance = random.Random(3)
    fill(shop, chance, 10)
    (writes,) = (name.replace("_newest", "_writes") for name in index_tables(shop, "newest"))
    load = "INSERT INTO shop.docs SELECT n, %s FROM generate_series(%s::int, %s) AS n"
    shop.owner.do(load, " ".join(WORDS), 11, 200)
    loader = shop.connect("owner")
    loader.do("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    refresh(shop.owner)  # It moves rows that the loader still sees.
    loader.do(load, " ".join(WORDS), 201, 2000)
    loader.do("COMMIT")
    assert entries(shop, "newest") < 300

    # No round falls to a write with an odd number.
    shop.postgres.do(f"ALTER SEQUENCE {writes} INCREMENT 2 RESTART 100001")
    shop.owner.do(load, "ba be", 2001, 5000)
    shop.postgres.do(f"ALTER SEQUENCE {writes} INCREMENT 1 RESTART 128000")
    shop.owner.do(load, "ba", 5001, 5001)
    assert 1500 < entries(shop, "newest") < 2500
    refresh(shop.owner)
    assert entries(shop, "(newest|recent)") == 0
    check_against_oracle(shop.owner, chance, 5)


def test_passage_ids_far_from_zero_are_ranked_alike(shop):
    chance = random.Random(4)
    fill(shop, chance, 50)
    (passages,) = index_tables(shop, "passages")
    shop.postgres.do(f"ALTER TABLE {passages} ALTER id RESTART {2**45 - 20_000}")
    shop.owner.do("INSERT INTO shop.docs SELECT 50 + id, body, tenant FROM shop.docs")
    refresh(shop.owner)
    shop.alice.do("SET app.tenants = 30")
    for session in (shop.owner, shop.alice):
        check_against_oracle(session, chance, 5)


def test_with_too_many_visible_rows_to_list_scores_are_close_and_tell_nothing_of_hidden_rows(shop):
    chance = random.Random(5)
    fill(shop, chance, 12_000)
    shop.alice.do("SET app.tenants = 95")
    oracle, asked = Oracle(shop.alice), queries(chance, 6)
    before = [hits(shop.alice, query) for query in asked]
    for query, got in zip(asked, before, strict=True):
        expected = oracle.scores(query)
        assert len(got) == 10
        assert [hit["score"] for hit in got] == pytest.approx([expected[hit["doc_id"]] for hit in got], abs=0.3)
        assert got[0]["score"] == pytest.approx(max(expected.values()), abs=0.3)
    assert hits(shop.owner, asked[0], filter={"@lte": {"tenant": 94}}) == before[0]
    # The hidden rows now match best.
    shop.owner.do("UPDATE shop.docs SET body = (%s::text[])[id %% 6 + 1] WHERE tenant >= 95 AND id < 8000", asked)
    assert [hits(shop.alice, query) for query in asked] == before
