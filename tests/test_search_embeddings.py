"""Hybrid ranking, and computing embeddings."""

import threading
from functools import partial

import pytest

from support.database import eventually, following, in_background, raises
from support.model_server import RESET, Hold, Raw, call
from support.searching import HIDE, define, embeddings, entries, found, hits, index_tables, refresh, stock

DOWN = Raw({"error": "overloaded"}, 503)
LONG = " ".join(["kayak"] * 300)
MANY = "INSERT INTO shop.docs (id, body) SELECT n, 'filler number ' || n FROM generate_series(101, {}) AS n"


@pytest.fixture
def hybrid(shop, model):
    if not shop.postgres.value("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this server has no pgvector")
    shop.postgres.do('CREATE SCHEMA "Add-ons"; CREATE EXTENSION vector SCHEMA "Add-ons"')
    use_model(shop, model)
    shop.postgres.grant("model", "embedder", "owner")
    with raises("55000", 'GRANT USAGE ON SCHEMA "Add-ons" TO data_agent_owner'):
        stock(shop, embedding_model="embedder")
    shop.postgres.do('GRANT USAGE ON SCHEMA "Add-ons" TO data_agent_owner')
    define(shop, embedding_model="embedder")
    model.otherwise = embeddings
    return shop


def use_model(db, model, /, **spec):
    db.postgres.create("model", "embedder", {"base_url": model.url, "max_retries": 0} | spec, replace=True)


def counted(tokens):
    return lambda request: Raw(embeddings(request).body | {"usage": {"prompt_tokens": tokens, "total_tokens": tokens}})


def sent(model):
    return [text for request in model.requests for text in request["input"]]


def test_meaning_and_words_both_count_and_writes_call_no_model(hybrid, model):
    assert (found(hybrid.alice, "guarantee"), found(hybrid.alice, "tents"), model.requests) == ([], ["3"], [])
    assert refresh(hybrid.owner) == (3, 0, None)
    assert hybrid.owner.notices == ["embedded 3 passages; 0 remain"]
    assert (model.paths, sent(model)[2]) == (["/v1/embeddings"], "Warranty\nTents have a warranty of two years.")
    assert list(model.requests[0]) == ["model", "input"]
    assert found(hybrid.alice, "guarantee")[0] == "3"
    assert found(hybrid.alice, "refund", 1) == ["1"]
    assert found(hybrid.alice, "guarantee", filter={"@gte": {"year": 2024}}) == ["2"]

    model.requests.clear()
    hybrid.owner.do("UPDATE shop.docs SET body = 'A kayak' WHERE id = 2; INSERT INTO shop.docs VALUES (4, 'Oars')")
    define(hybrid, embedding_model="embedder", description="Keeps its vectors.")
    assert (model.requests, entries(hybrid, "vectors")) == ([], 2)
    assert (found(hybrid.alice, "kayak")[0], found(hybrid.alice, "oar")[0]) == ("2", "4")
    assert refresh(hybrid.owner) == (2, 0, None)
    assert found(hybrid.alice, "canoe")[0] == "2"
    assert refresh(hybrid.owner) == (0, 0, None)

    hybrid.owner.do("TRUNCATE shop.docs")
    assert (entries(hybrid, "vectors"), found(hybrid.alice, "canoe")) == (0, [])
    define(hybrid)
    assert index_tables(hybrid, "vectors") == []


def test_hidden_rows_neither_empty_the_page_nor_reach_the_model(hybrid, model):
    hybrid.owner.do(f"""{HIDE};
        INSERT INTO shop.docs (id, body, seller)
        SELECT n, CASE WHEN n % 100 = 0 THEN 'a kayak and other things' ELSE 'kayak' END || ' n' || n,
               CASE WHEN n % 100 = 0 THEN 'owner' ELSE 'bob' END FROM generate_series(100, 1299) AS n;
        ALTER TABLE shop.docs FORCE ROW LEVEL SECURITY""")
    assert refresh(hybrid.owner) == (12, 1191, None)
    assert all("other things" in text for text in sent(model))
    before = hits(hybrid.owner, "canoe n100")
    assert len(before) == 10
    assert refresh(hybrid.postgres) == (1191, 0, None)
    assert hits(hybrid.owner, "canoe n100") == before
    assert len(found(hybrid.bob, "canoe", 300)) == 300
    assert hybrid.reader.rows(f"TABLE {index_tables(hybrid, 'vectors')[0]}") == []

    scans = "SELECT pg_stat_get_xact_numscans(oid) FROM pg_class WHERE relname ~ '_embedding_idx$'"
    hybrid.postgres.do("BEGIN")
    earlier = hybrid.postgres.value(scans)
    assert len(found(hybrid.postgres, "canoe")) == 10
    assert hybrid.postgres.value(scans) == earlier + 1


def test_a_row_is_found_once_whichever_of_its_twins_are_embedded(hybrid):
    twin = "INSERT INTO shop.docs SELECT id, title, body FROM shop.docs WHERE id = 3"
    refresh(hybrid.owner)
    hybrid.owner.do(f"{HIDE}; ALTER TABLE shop.docs DROP CONSTRAINT docs_pkey; {twin}")
    for _ in range(2):
        assert found(hybrid.bob, "tents") == ["3"]
        assert found(hybrid.owner, "tents").count("3") == 2
        refresh(hybrid.owner)


def test_batches_go_out_together_and_a_failure_or_cancel_keeps_what_is_done(hybrid, model):
    hybrid.owner.do(MANY.format(697))
    together = threading.Barrier(4, timeout=10)
    model.will(*[lambda request: (together.wait(), embeddings(request))[1]] * 4)
    assert refresh(hybrid.owner, 128) == (128, 472, None)

    model.will(embeddings, embeddings)
    model.otherwise = DOWN
    embedded, remaining, error = refresh(hybrid.owner)
    assert (embedded, remaining) == (64, 408)
    assert "overloaded" in error
    assert "408 passages are not embedded" in hybrid.owner.notices[-1]
    model.requests.clear()
    with raises("DA001", "overloaded"):
        refresh(hybrid.owner)
    assert len(model.requests) <= 16

    hold = Hold()
    model.will(embeddings, embeddings, hold)
    stepping = in_background(hybrid.owner.do, "CALL refresh_search_service_in_steps('shop.finder', 20)")
    assert hold.reached.wait(10)
    hybrid.postgres.do("SET lock_timeout = '2s'; DELETE FROM shop.docs WHERE id = 697")
    hybrid.postgres.do("SELECT pg_cancel_backend(%s)", hybrid.owner.pid)
    with raises("57014"):
        stepping.result()
    assert entries(hybrid, "vectors") == 232
    model.otherwise = embeddings
    model.requests.clear()
    hybrid.owner.do("CALL refresh_search_service_in_steps('shop.finder', 100)")
    assert (entries(hybrid, "vectors"), len(sent(model))) == (599, 367)


def test_a_server_with_limits_gets_smaller_batches_and_shorter_texts(hybrid, model):
    hybrid.owner.do(
        MANY.format(140) + "; INSERT INTO shop.docs VALUES (4, 'Long', repeat('kayak ', 400)), (5, 'Cursed', NULL)"
    )

    def strict(request):
        texts = request["input"]
        refuses = len(texts) > 10 or any(len(text) > 1000 or "Cursed" in text for text in texts)
        return Raw({"error": "refused"}, 400) if refuses else embeddings(request)

    model.otherwise = strict
    assert refresh(hybrid.owner) == (44, 1, 'model "embedder" answered HTTP 400: refused')
    assert found(hybrid.alice, "canoe")[0] == "4"
    assert "embedded 44 passages (1 shortened for the model); 1 remain" in hybrid.owner.notices


def test_a_rate_limit_is_waited_for_and_cuts_no_text(hybrid, model):
    refresh(hybrid.owner)
    for number, refusal in enumerate(
        [
            Raw({"error": {"message": "Rate limit reached on tokens per min (TPM)"}}, 429, {"retry-after-ms": "10"}),
            Raw({"error": {"message": "The input is too long for your quota", "status": "RESOURCE_EXHAUSTED"}}, 429),
            Raw({"error": {"message": "Request too large on tokens per minute", "code": "rate_limit_exceeded"}}, 413),
        ]
    ):
        hybrid.owner.do("INSERT INTO shop.docs VALUES (%s, 'Long', %s)", 10 + number, LONG)
        model.requests.clear()
        model.will(refusal, refusal)
        assert refresh(hybrid.owner) == (1, 0, None)
        assert sent(model) == [f"Long\n{LONG}"] * 3


def test_a_batch_larger_than_the_quota_is_halved(hybrid, model):
    too_large = Raw(
        {"error": {"message": "Request too large for m on tokens per min (TPM): Limit 9, Requested 20"}}, 429
    )
    model.otherwise = lambda request: too_large if len(request["input"]) > 2 else embeddings(request)
    assert refresh(hybrid.owner) == (3, 0, None)


def test_a_quota_that_will_not_come_back_soon_stops_the_refresh(hybrid, model):
    for refusal in [
        Raw({"error": {"message": "No more today", "code": "insufficient_quota"}}, 429),
        Raw({"error": {"message": "No more today"}}, 429, {"retry-after": "86400"}),
    ]:
        model.requests.clear()
        model.will(refusal)
        with raises("DA001", "No more today"):
            refresh(hybrid.owner)
        assert len(model.requests) == 1


def test_a_wait_for_a_rate_limit_is_announced_and_can_be_cancelled(hybrid, model):
    model.will(Raw({"error": "slow down"}, 429, {"retry-after": "300"}))
    waiting = in_background(refresh, hybrid.owner)
    eventually(lambda: hybrid.owner.notices)
    hybrid.postgres.do("SELECT pg_cancel_backend(%s)", hybrid.owner.pid)
    with raises("57014"):
        waiting.result()
    assert hybrid.owner.notices == ["embedded 0 passages; 3 remain; waiting for the model's rate limit"]


def test_a_text_that_the_server_fails_on_is_left_whole_for_the_next_refresh(hybrid, model):
    hybrid.owner.do("INSERT INTO shop.docs VALUES (4, 'Long', %s)", LONG)
    use_model(hybrid, model, timeout=1)
    for failure in [
        DOWN,
        Raw({"error": "the input length exceeds the context length"}, 500),
        Raw({"error": "timed out"}, 408),
        Raw({"data": []}),
        RESET,
        Hold(),
    ]:
        model.otherwise = lambda request, failure=failure: (
            failure if len("".join(request["input"])) > len(LONG) else embeddings(request)
        )
        hybrid.owner.do("UPDATE shop.docs SET title = title || '.' WHERE id < 4")
        assert refresh(hybrid.owner)[:2] == (3, 1)
    model.otherwise = embeddings
    assert refresh(hybrid.owner) == (1, 0, None)
    assert {text for text in sent(model) if "kayak" in text} == {f"Long\n{LONG}"}


def test_deleted_vectors_leave_the_page_full_before_vacuum(hybrid):
    hybrid.owner.do("""
        DELETE FROM shop.docs;
        INSERT INTO shop.docs (id, body)
        SELECT n, concat_ws(' ', 'kayak', n, n * 7, n * 13) FROM generate_series(1, 2000) AS n""")
    refresh(hybrid.owner)
    hybrid.owner.do("DELETE FROM shop.docs WHERE id % 100 > 0")
    left = {str(number) for number in range(100, 2001, 100)}
    for limit in [
        "RESET ALL",
        "SET hnsw.max_scan_tuples = 1",
        "RESET ALL; UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'",
    ]:
        hybrid.postgres.do(limit)
        assert set(found(hybrid.postgres, "canoe", 20)) == left
        assert set(found(hybrid.postgres, "canoe", 20, {"@eq": {"seller": "alice"}})) == left


def test_bad_replies_and_other_models(hybrid, model):
    for body, phrase in [
        ({"data": []}, "0 embeddings for 3 texts"),
        ({"error": "no such model"}, "no such model"),
        ({"data": [{"embedding": "AAAA"}] * 3}, "sent no embeddings"),
        ({"data": [{"embedding": [0, 0]}] * 3}, "all zeros"),
        ({"data": [{"embedding": [1e300]}] * 3}, "out of range"),
    ]:
        model.otherwise = Raw(body)
        with raises("DA001", phrase):
            refresh(hybrid.owner)
    model.otherwise = partial(embeddings, dimensions=4096)
    with raises("54000", "dimensions: 1024"):
        refresh(hybrid.owner)
    model.otherwise = partial(embeddings, dimensions=3072)
    assert refresh(hybrid.owner) == (3, 0, None)
    assert found(hybrid.alice, "guarantee")[0] == "3"

    model.otherwise = embeddings
    assert found(hybrid.alice, "tents") == ["3"]
    assert "by keyword alone" in hybrid.alice.notices[-1]
    assert "64 dimensions instead of 3072" in hybrid.alice.notices[-1]
    use_model(hybrid, model, options={"dimensions": 64})
    assert found(hybrid.alice, "guarantee") == [], "another model's vectors are not compared"
    assert refresh(hybrid.owner) == (3, 0, None)
    assert (found(hybrid.alice, "guarantee")[0], model.requests[-1]["dimensions"]) == ("3", 64)

    with raises("22023", "cannot compute embeddings"):
        define(hybrid, embedding_model="builtin")
    hybrid.postgres.do("SELECT revoke_usage('model', 'embedder', 'owner')")
    with raises("42704", "embedder"):
        found(hybrid.alice, "guarantee")


def test_writers_and_searches_do_not_wait_for_a_refresh(hybrid, model):
    refresh(hybrid.owner)
    use_model(hybrid, model, model="another")
    hybrid.owner.do("BEGIN")
    assert refresh(hybrid.owner) == (3, 0, None)
    hybrid.postgres.do("SET lock_timeout = '2s'; UPDATE shop.docs SET body = 'kayak' WHERE id = 3")
    assert found(hybrid.postgres, "kayak") == ["3"]
    hybrid.owner.do("COMMIT")
    assert sorted(found(hybrid.alice, "guarantee", 2)) == ["1", "2"], "the replaced text's vector takes no place"
    assert (refresh(hybrid.owner), entries(hybrid, "vectors")) == ((1, 0, None), 3)


def test_an_agent_searches_by_meaning_and_warns_when_it_cannot(hybrid, model):
    refresh(hybrid.owner)
    tools = {
        "tools": [{"tool_spec": {"type": "search", "name": "docs"}}],
        "tool_resources": {"docs": {"name": "finder"}},
    }
    hybrid.owner.create("agent", "shop.helper", tools)
    hybrid.owner.grant("agent", "shop.helper", "alice")
    assert hybrid.alice.tool("shop.helper", "docs", query="guarantee")["search_results"][0]["doc_id"] == "3"
    model.will(call("docs", query="tents"), DOWN, "Two years.")
    response = hybrid.alice.run("shop.helper", thread=True)
    assert "by keyword alone" in str(response["warnings"])
    model.will("Yes.")
    assert "warnings" not in hybrid.alice.run("shop.helper", following(response, "Really?"))

    hybrid.admin.do("SELECT set_daily_limit('alice', tokens => 1000)")
    model.will(call("docs", query="tents"), counted(1000))
    with raises("DA007"):
        hybrid.alice.run("shop.helper")


def test_embeddings_count_towards_daily_limits(hybrid, model):
    use_model(hybrid, model, price={"input": 1000})
    hybrid.admin.do("SELECT set_daily_limit('owner', cost => 1), set_daily_limit('alice', tokens => 100)")
    hybrid.owner.do(MANY.format(400))
    model.otherwise = counted(125)
    assert refresh(hybrid.owner) == (256, 47, 'role "owner" has reached its daily cost limit of 1')
    with raises("DA007"):
        refresh(hybrid.owner)
    assert (len(model.requests), entries(hybrid, "vectors")) == (8, 256)

    model.otherwise = embeddings  # It counts no tokens.
    hybrid.alice.do("BEGIN READ ONLY")
    assert found(hybrid.alice, "guarantee " * 40)[0] == "3"
    hybrid.alice.do("ROLLBACK")
    assert (found(hybrid.alice, "guarantee tents"), len(model.requests)) == (["3"], 9)
    assert 'by keyword alone, because role "alice" has reached its daily token limit' in hybrid.alice.notices[-1]
    assert found(hybrid.bob, "guarantee")[0] == "3"
