"""Prompts fit the window that the server really has."""

import json
import re

import pytest

from support.database import answer, cli, following, raises
from support.formats import CHAT
from support.model_server import Raw, Say, call, query

AGENT = "shop.analyst"
ROWS = "SELECT n, n * 7919 % 10007 / 100.0, date '2020-01-01' + n FROM generate_series(1, 1000) AS n"


def counted(request):
    """As an open model's tokenizer would: a token for each digit, each run of signs and each few letters."""
    text = json.dumps(request.get("tools", "")) + " ".join(str(each["content"]) for each in request["messages"])
    return len(re.findall(r"\d|[A-Za-z]{1,6}|[^\w\s]{1,3}", text))


def reply_to(request, tokens):
    reply = Say("Done.") if request["messages"][-1]["role"] == "tool" else query(ROWS)
    reply.tokens = (tokens, 10)
    return reply


def converse(session, turns):
    response = session.run(AGENT, "The first question", thread=True)
    for _ in range(turns - 1):
        response = session.run(AGENT, following(response, "Once more"))
    return response


def test_large_results_fit_with_room_for_the_reply(shop, model):
    CHAT.define(shop, model.url, context_window=32768, options={"max_tokens": 12000})
    model.otherwise = lambda request: reply_to(request, counted(request))
    assert answer(converse(shop.alice, 3)) == "Done."
    assert 12000 < max(map(counted, model.requests)) <= 32768 - 12000
    shown = json.loads(model.last_message)
    assert shown["truncated"] and shown["rows"][-1][0] == str(len(shown["rows"])) and len(shown["rows"][-1]) == 3


def test_reported_usage_corrects_the_estimate(shop, model):
    CHAT.define(shop, model.url, context_window=32768)
    model.otherwise = lambda request: reply_to(request, 2 * counted(request))
    converse(shop.alice, 3)
    sizes = [2 * counted(request) for request in model.requests]
    assert sizes[1] > 32768 >= max(sizes[2:])


@pytest.mark.parametrize(
    "error",
    [
        {"message": "This model's maximum context length is 6000 tokens. However, you requested 31000 tokens."},
        {"message": "the request exceeds the available context size", "n_ctx": 6000},
        {"message": "prompt is too long: 31000 tokens > 6000 maximum"},
        {"message": "The input token count (31000) exceeds the maximum number of tokens allowed (6000)."},
        {"message": "Please shorten it.", "code": "context_length_exceeded"},
    ],
)
def test_an_overflow_is_trimmed_and_sent_again(shop, model, error):
    model.otherwise = lambda request: Raw({"error": error}, 400) if counted(request) > 6000 else reply_to(request, 100)
    assert answer(converse(shop.alice, 2)) == "Done."
    assert shop.alice.states("model") == ["SUCCEEDED"] * 4
    if "6000" in str(error):  # The stated window is remembered.
        assert sum(counted(request) > 6000 for request in model.requests) == 1


def test_ollamas_real_window_is_learnt_before_the_first_prompt(shop, model):
    model.pose_as_ollama(window=4096)
    model.otherwise = lambda request: reply_to(request, counted(request))
    assert answer(converse(shop.alice, 2)) == "Done."
    assert 2000 < max(map(counted, model.requests)) < 4096
    with raises("54000", "4,096"):
        shop.alice.run(AGENT, "word " * 5000)


def test_no_answer_rests_on_a_prompt_that_an_unknown_server_cut(shop, model):
    def cutting(request):
        return Say("From half a prompt.", tokens=(4096, 10)) if counted(request) > 4096 else reply_to(request, 900)

    model.otherwise = cutting
    assert answer(converse(shop.alice, 2)) == "Done."
    assert sum(counted(request) > 4096 for request in model.requests) == 1
    assert shop.alice.history("model")[1]["input_tokens"] == 4096 + 900

    # A count at the brim is a cut only if a longer prompt gets the same one.
    model.will(*[Say("From most of a prompt.", tokens=(2048, 10))] * 2, "From all of it.")
    assert answer(shop.connect("alice").run(AGENT)) == "From all of it."
    model.otherwise = Say("A coincidence.", tokens=(2148, 10))
    model.will(Say("Whole.", tokens=(2047, 10)))
    assert answer(shop.connect("alice").run(AGENT)) == "Whole."


def test_doctor_says_how_a_model_calls_tools_and_which_window_it_has(shop, model):
    def finding():
        report = json.loads(cli("doctor", "-d", shop.url, "--json").stdout)
        return next(each["detail"] for each in report if each["check"] == "model scripted")

    model.will(call("look_up_order", number=7))
    assert "calls tools; its server does not tell its window, so 128,000" in finding()
    model.will("It has probably shipped.")
    assert "did not call the tool" in finding()
    model.pages = {"/v1/models": {"data": [{"id": "scripted", "max_model_len": 200_000}]}}
    model.will('<tool_call>{"name": "look_up_order", "arguments": {"number": 7}}')
    assert "as text, which is read; its server's window is 200,000 tokens, of which" in finding()
    model.pose_as_ollama(window=4096, parameters=2 * 10**9)
    model.will('{"tool": "look_up_order", "arguments": {"number": 7}}')
    assert "through constrained JSON output; its server's window is 4,096 tokens" in finding()
