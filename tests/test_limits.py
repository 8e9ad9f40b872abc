"""Past a limit comes a quick refusal, and no input crashes a backend."""

import json
import resource

import pytest

from support.database import answer, message, raises, results
from support.model_server import Raw, Say, call, query

MB = 1024 * 1024


@pytest.fixture
def capped(shop, model):
    """A backend that cannot grow by more than 400 MB."""
    model.will("warm")
    shop.postgres.run("shop.analyst")
    shop.postgres.do(f"""DO LANGUAGE plpython3u $$
import resource
size = int(open("/proc/self/statm").read().split()[0]) * {resource.getpagesize()} + {400 * MB}
resource.setrlimit(resource.RLIMIT_AS, (size, size))$$""")
    yield shop.postgres
    model.will("alive")
    assert answer(shop.postgres.run("shop.analyst")) == "alive"


def nested(depth):
    return "[" * depth + "]" * depth


def test_requests(capped, model):
    def run(metadata):
        body = json.dumps(message("q", client_metadata="HERE")).replace('"HERE"', metadata)
        return capped.value("SELECT data_agent_run('shop.analyst', %s::text)::jsonb ->> 'status'", body)

    model.otherwise = "fine"
    for fits in (nested(63), json.dumps("x" * 15 * MB), json.dumps('[\\"' * 100)):
        assert run(fits) == "completed"
    for metadata, phrase in [
        (nested(64), "more than 64 levels"),
        ("[" * 400_000, "more than 64 levels"),
        (json.dumps("x" * 16 * MB), "the limit is 16,777,216"),
        (json.dumps([[]] * 600_000), "more than 500,000 arrays and objects"),
    ]:
        with raises("54000", phrase):
            run(metadata)
    for number in ("1e999999999", "9" * 100_000):
        with raises("22023", "not valid JSON"):
            run(number)
    with raises("54000", "context window"):
        capped.run("shop.analyst", "word " * 200_000)


def test_specs(capped):
    capped.create("agent", "fits", f"profile: {nested(63)}\nrole: {'x' * (MB - 200)}")
    laughs = "profile:\n  a0: &a0 [x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20))
    ladder = "profile:\n  a0: &a0 [x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(5000))
    for spec, phrase in [
        (f"role: {'x' * MB}", "the limit is 1,048,576"),
        (f"profile: {nested(64)}", "more than 64 levels"),
        (f'{{"profile": {nested(200_000)}}}', "more than 64 levels"),
        ("profile:\n" + "- " * 200_000 + "x", "more than 64 levels"),
        (laughs, "aliases expanded"),
        (ladder, "more than 64 levels"),
    ]:
        with raises("54000", phrase):
            capped.create("agent", "large", spec)
    for spec in ("profile: &self [*self]", f"profile: {nested(200_000)}"):
        with raises("22023", "not valid YAML"):
            capped.create("agent", "endless", spec)
    with raises("22023", "50 mistakes"):
        capped.create("agent", "wrong", {f"key{n}": 1 for n in range(50_000)})


def test_sql(capped, model):
    for sql in (
        "SELECT " + "+".join(["1"] * 100_000),
        "SELECT " + "+".join(["1"] * 50_000),
        "SELECT " + "+".join(["1"] * 2_000),
        "SELECT " + "(" * 40_000 + "1" + ")" * 40_000,
        "SELECT 1" + "::int" * 20_000,
        " UNION ".join(["SELECT 1"] * 6_000),
        "SELECT E'\\xff'",
    ):
        model.will(query(sql), "sorry")
        assert "error" in results(capped.run("shop.analyst"))[0]
    wide = f"SELECT count(*) FROM orders WHERE id IN ({','.join(map(str, range(15_000)))})"
    assert capped.tool("shop.analyst", "sales", sql=wide)["result_set"]["data"] == [["3"]]


def test_model_replies(capped, model):
    for reply, phrase in [
        ("x" * 9 * MB, "larger than 8,388,608 bytes"),
        (Raw(nested(300_000).encode()), "more than 64 levels"),
        (Say(calls=[("sales", {})] * 129), "the limit is 128"),
    ]:
        model.will(reply)
        with raises("DA001", phrase):
            capped.run("shop.analyst")
    model.will(call("sales", sql=json.loads(nested(100))), "sorry")
    assert "more than 64 levels" in results(capped.run("shop.analyst"))[0]["error"]
    model.will(Say(calls=[("sales", {"sql": "SELECT repeat('x', 90000) FROM generate_series(1, 200)"})] * 100))
    with raises("54000", "the run's tool output"):
        capped.run("shop.analyst")
