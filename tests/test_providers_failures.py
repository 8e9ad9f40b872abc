"""Endpoints that refuse, break off or talk nonsense."""

import copy
import json
import random
import re
import time
from email.utils import formatdate

import pytest

from data_agent.runtime.models import openai
from support.database import answer, following, items, raises, results
from support.formats import CHAT, FORMATS, MESSAGES, RESPONSES, name_of
from support.model_server import RESET, Hold, Raw

AGENT = "shop.analyst"
BUSY = {"error": {"message": "Slow down."}}
each_format = pytest.mark.parametrize("form", FORMATS, ids=name_of)


def attempts(session):
    return session.history("model")[-1]["attempts"]


# All formats share the code that retries, and each case takes a real wait, so two are enough.
@pytest.mark.parametrize("form", [CHAT, MESSAGES], ids=name_of)
def test_passing_failures_are_retried_after_the_wait_that_was_asked(shop, model, form):
    form.define(shop, model.url, max_retries=1)
    times, waits = [], []

    def noting(step):
        return lambda request: times.append(time.time()) or step

    def until(seconds):
        return lambda request: Raw(BUSY, 429, {"Retry-After": formatdate(time.time() + seconds, usegmt=True)})

    for failure, least in (
        (Raw(BUSY, 429, {"Retry-After": "1"}), 1),
        (until(3), 1),
        (until(-3600), 0.25),
        (Raw(BUSY, 429, {"Retry-After": "soon"}), 0.25),
        (Raw(BUSY, 429), 0.25),
        (Raw(b"<h1>Oops</h1>", 500), 0.25),
        (Raw(BUSY, 529), 0.25),
    ):
        model.will(noting(failure), noting(form.reply("done")))
        assert answer(shop.alice.run(AGENT)) == "done"
        assert attempts(shop.alice) == 2
        waits.append(times[-1] - times[-2])
        assert waits[-1] >= least
        assert model.bodies[-1] == model.bodies[-2]
    assert max(waits[2:]) - min(waits[2:]) > 0.005, "the waits have jitter"

    model.will(RESET, form.reply("done"))
    assert answer(shop.connect("alice").run(AGENT)) == "done"
    assert attempts(shop.alice) == 2


@each_format
def test_retries_are_bounded_and_a_lasting_failure_gets_none(shop, model, form):
    form.define(shop, model.url, max_retries=1)
    cases = [
        (Raw(BUSY, 503), 2, "HTTP 503: Slow down."),
        (RESET, 2, "cannot be reached"),
        (Raw(BUSY, 429, {"Retry-After": "3600"}), 1, "a retry in 3600 s would pass the time budget"),
        (Raw({"error": {"message": "No such model."}}, 404), 1, "HTTP 404: No such model."),
        (Raw({"error": "Too long."}, 400), 1, "context_window"),
    ]
    for failure, count, cause in cases:
        model.otherwise = failure
        with raises("DA001", cause):
            shop.alice.run(AGENT)
        assert attempts(shop.alice) == count


def test_a_request_that_times_out_is_retried(shop, model):
    CHAT.define(shop, model.url, max_retries=1, timeout=2)
    model.otherwise = Hold()
    with raises("DA001", "timed out"):
        shop.alice.run(AGENT)
    assert attempts(shop.alice) == 2


@each_format
def test_what_is_no_reply_fails_the_run_with_the_providers_words(shop, model, form):
    form.define(shop, model.url)
    invalid = {"object": "error", "message": {"detail": [{"loc": ["body", "seed"], "msg": "Not permitted"}]}}
    for reply, words in (
        (Raw({"error": {"message": "Upstream is down."}}), "Upstream is down."),
        (Raw({"choices": []}), '{"choices":[]}'),
        (Raw({"choices": None, "content": None, "output": None, "error": "None left."}), "None left."),
        (Raw(b"<html>\n<title>Sign in</title>"), "<title>Sign in</title>"),
        (Raw(b""), "sent no reply"),
        (Raw(b"\xff\0\xfe"), "sent no reply"),
        (Raw(b"data: {}\n\n"), "data: {}"),
        (Raw([]), "sent no reply"),
        (Raw([{"error": {"code": 400, "message": "Bad key."}}], 400), "HTTP 400: Bad key."),
        (Raw(invalid, 422), "Not permitted"),
        (Raw(b"<h1>Bad Gateway</h1>", 502), "HTTP 502: <h1>Bad Gateway</h1>"),
        (Raw(b" " * 9_000_000), "larger than"),
        (form.reply(calls=[("id", "sales", {})] * 129), "129 tool calls"),
    ):
        model.will(reply)
        with raises("DA001", words):
            shop.alice.run(AGENT)
        assert words in shop.alice.history("team")[-1]["error_message"]
    assert set(shop.alice.states()) == set(shop.alice.states("model")) == {"FAILED"}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@each_format
def test_a_damaged_reply_never_causes_an_internal_error(shop, model, form):
    form.define(shop, model.url)
    thinking = {
        CHAT: {"reasoning_content": "Hm.", "refusal": None},
        RESPONSES: {"first": [{"type": "reasoning", "summary": [{"text": "Hm."}]}]},
        MESSAGES: {"first": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}], "stop_details": None},
    }[form]
    usage = dict.fromkeys(["input_tokens", "prompt_tokens", "total_tokens"], 5)
    whole = form.reply("Looking.", [("id", "sales", {"sql": "SELECT 1"})], usage=usage, **thinking).body
    junk = [None, "", "\0\ud800", "text", "tool_use", 1.5, 10**30, True, [], [None], [{}], {}, {"type": []}]
    chance = random.Random(4)
    outcomes = set()
    for _ in range(150):
        body = copy.deepcopy(whole)
        for _ in range(chance.randint(1, 2)):
            holder, key = chance.choice(list(places(body)) or [({0: 0}, 0)])
            if chance.random() < 0.2:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(chance.choice(junk))
        model.reset()
        model.will(Raw(body), form.reply("done"))
        outcome = shop.alice.run(AGENT, function="try_data_agent_run").get("code")
        assert outcome in (None, "DA001", "DA006"), json.dumps(body)
        outcomes.add(outcome)
    assert len(outcomes) == 3


def test_waits_in_milliseconds_and_in_geminis_body_are_honoured(shop, model):
    CHAT.define(shop, model.url, max_retries=3)
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "4000s"}
    for refusal in (
        Raw(BUSY, 429, {"Retry-After-Ms": "4000000", "Retry-After": "1"}),
        Raw([{"error": {"message": "Slow down.", "details": [delay]}}], 429),
    ):
        model.will(refusal)
        with raises("DA001", "a retry in 4000 s would pass the time budget"):
            shop.alice.run(AGENT)
        assert attempts(shop.alice) == 1


def test_fill_column_stops_at_once_when_no_row_could_succeed(shop, model):
    CHAT.define(shop, model.url, max_retries=5)
    shop.postgres.do("""
        CREATE TABLE notes (id int PRIMARY KEY, body text, label text); GRANT ALL ON notes TO alice;
        INSERT INTO notes SELECT n, 'text' FROM generate_series(1, 40) AS n""")
    fill = "CALL fill_column('shop.analyst', 'notes', 'label', 'body', concurrency => 1)"
    for refusal in (
        Raw({"error": {"message": "No more.", "code": "insufficient_quota"}}, 429),
        Raw({"error": {"message": "No more."}}, 429, {"x-should-retry": "false"}),
        Raw({"error": {"message": "No more."}}, 401),
    ):
        model.reset()
        model.will("kept")
        model.otherwise = refusal
        with raises("DA001", "No more."):
            shop.alice.do(fill)
        assert len(model.requests) == 2
    assert shop.alice.value("SELECT count(label) FROM notes") == 3
    model.otherwise = Raw({"error": {"message": "Not this one."}}, 400, {"x-should-retry": "false"})
    assert shop.alice.rows(fill)[0][:2] == (0, 37)


def test_reasoning_that_can_no_longer_be_decrypted_is_left_out(shop, model):
    RESPONSES.define(shop, model.url)
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "old"}
    model.will(RESPONSES.reply("First.", first=[reasoning]))
    first = shop.alice.run(AGENT, thread=True)
    refusal = Raw({"error": {"message": "It could not be verified.", "code": "invalid_encrypted_content"}}, 400)
    model.otherwise = lambda request: refusal if reasoning in request["input"] else RESPONSES.reply("Second.")
    assert answer(shop.alice.run(AGENT, following(first, "More."))) == "Second."
    assert "First." in str(model.requests[-1]["input"]) and "msg_1" not in str(model.requests[-1]["input"])


def test_claude_gets_ascii_names_for_a_functions_arguments(shop, model):
    MESSAGES.define(shop, model.url)
    shop.owner.do(
        'CREATE FUNCTION shop.ventas(año int, "年 度" int, ano int) RETURNS int IMMUTABLE RETURN $1 + $2 * $3'
    )
    tools = [{"tool_spec": {"type": "function", "name": "ventas"}}]
    shop.owner.create("agent", "shop.es", {"tools": tools, "tool_resources": {"ventas": {"identifier": "shop.ventas"}}})

    def calling(request):
        schema = request["tools"][0]["input_schema"]
        assert schema["required"] == list(schema["properties"])
        return MESSAGES.reply(calls=[("one", "ventas", dict(zip(schema["required"], (2000, 3, 8), strict=True)))])

    model.will(calling, "Ya.")
    response = shop.owner.run("shop.es")
    assert items(response, "tool_use")[0]["input"] == {"año": 2000, "年 度": 3, "ano": 8}
    assert results(response)[0]["result"] == 2024
    sent = MESSAGES.calls(model.requests[-1])[0][2]
    assert list(sent) == model.requests[-1]["tools"][0]["input_schema"]["required"]
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in sent)


def test_only_azures_own_services_get_the_key_in_their_header():
    for host in ("x.openai.azure.com", "x.services.ai.azure.com", "x.openai.azure.us", "x.azure-api.net"):
        assert openai.headers("k", f"https://{host}/openai/v1") == ["api-key: k"]
    for host in ("gpu1.westeurope.cloudapp.azure.com", "x.eastus.inference.ml.azure.com", "api.openai.com"):
        assert openai.headers("k", f"https://{host}/v1") == ["Authorization: Bearer k"]
