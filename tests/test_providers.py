"""What is sent to a model and what is made of its replies, in each wire format."""

import json
from decimal import Decimal

import pytest

from support.clusters import ANALYST, TOTAL
from support.database import answer, following, items, message, raises, results
from support.formats import CHAT, FORMATS, MESSAGES, RESPONSES, name_of
from support.model_server import Raw

AGENT = "shop.analyst"
ASKED = {"sql": TOTAL}
CALL = ("id_1", "sales", ASKED)
THOUGHTS = [
    {"type": "thinking", "thinking": "First, é.", "signature": "c2lnbmVk"},
    {"type": "redacted_thinking", "data": "b3BhcXVl"},
    {"type": "thinking", "thinking": "", "signature": "ZW1wdHk="},
]


@pytest.fixture(params=FORMATS, ids=name_of)
def form(request, shop, model):
    request.param.define(shop, model.url)
    return request.param


def statuses(response):
    return [result["status"] for result in items(response, "tool_result")]


def refuse(text):
    return Raw({"error": {"message": text}}, 400)


def test_requests_fit_the_makers_types(shop, model, form):
    odd = "Sales: Überblick 2024"
    spec = {"tools": [{"tool_spec": {"type": "sql", "name": name}} for name in ("sales", odd)]}
    spec["tool_resources"] = {name: {"tables": ["shop.*"]} for name in ("sales", odd)}
    shop.postgres.create("agent", AGENT, spec, replace=True)
    model.will(form.reply("Looking.", [CALL, ("id_2", "sales", {"sql": "nonsense"})]), form.reply("30.50"))
    first = shop.alice.run(AGENT, message("Total?", tool_choice={"type": "tool", "name": ["sales"]}), thread=True)
    model.will(form.reply(calls=[("id_3", "sales", ASKED)]), form.reply("The same."))
    second = shop.alice.run(AGENT, following(first, "Again") | {"tool_choice": {"type": "required"}})
    model.will(form.reply("Goodbye."))
    assert answer(shop.alice.run(AGENT, following(second, "Bye") | {"tool_choice": {"type": "none"}})) == "Goodbye."

    assert set(model.paths) == {form.path}
    for request in model.requests:
        form.assert_fits_the_sdk(request)
    named, required = {
        CHAT: ({"type": "function", "function": {"name": "sales"}}, "required"),
        RESPONSES: ({"type": "function", "name": "sales"}, "required"),
        MESSAGES: ({"type": "tool", "name": "sales"}, {"type": "any"}),
    }[form]
    assert [request.get("tool_choice") for request in model.requests] == [named, None, required, None, None]
    assert "tools" not in model.requests[-1]
    with pytest.raises((AssertionError, ValueError)):
        form.assert_fits_the_sdk(json.loads(model.bodies[1].replace(b'"name"', b'"nome"')))


def test_each_request_only_adds_to_the_one_before(shop, model, form):
    response = None
    for turn in range(3):
        arguments = {"sql": f"SELECT {turn}.50 AS z, 'é' AS a", "b": 1.0, "a": None}
        model.will(form.reply("Looking.", [(f"id_{turn}", "sales", arguments)]), form.reply(f"It is {turn}."))
        request = following(response, f"Question {turn}") if response else "Question 0"
        response = shop.connect("alice").run(AGENT, request, thread=True)
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        earlier = form.turns(before)
        assert json.dumps(form.turns(after)[: len(earlier)]) == json.dumps(earlier)
    # Everything else comes before the conversation, byte for byte.
    assert len({body.partition(b"Question 0")[0] for body in model.bodies}) == 1
    assert all(list(request)[-1] in ("messages", "input") for request in model.requests)


def test_unset_options_are_not_sent_and_set_ones_are(shop, model, form):
    model.otherwise = form.reply("done")
    shop.alice.run(AGENT)
    assert (
        model.requests[-1].keys() - {"model", "tools"}
        == {
            CHAT: {"messages"},
            RESPONSES: {"instructions", "input", "store", "include"},
            MESSAGES: {"system", "messages", "max_tokens"},
        }[form]
    )
    assert not model.requests[-1].get("store")
    form.define(shop, model.url, model="real-name", options={"max_tokens": 77, "temperature": 0.25})
    shop.alice.run(AGENT)
    limit = "max_output_tokens" if form is RESPONSES else "max_tokens"
    assert [model.requests[-1][key] for key in ("model", limit, "temperature")] == ["real-name", 77, 0.25]


def test_odd_arguments_are_read_or_refused_and_replayed_as_valid_json(shop, model, form):
    given = [json.dumps(ASKED), ASKED, "", [ASKED], "[1]", None, "null", '{"sql": "SELECT su', 7, "[" * 5000]
    model.will(form.reply(calls=[(f"id_{n}", "sales", each) for n, each in enumerate(given)]), form.reply("done"))
    response = shop.alice.run(AGENT)
    assert statuses(response) == ["success"] * 2 + ["error"] * 8
    errors = [result["error"] for result in results(response)[2:]]
    assert errors[0] == 'the argument "sql" is missing'
    assert set(errors[1:5]) == {"the arguments must be a JSON object"}
    assert "not valid JSON" in errors[5]
    assert [arguments for _, _, arguments in form.calls(model.requests[-1])] == [ASKED] * 2 + [{}] * 8


def test_each_call_is_paired_with_its_own_result_whatever_its_id(shop, model, form):
    ids = ["", None, "same", "same", "x" * 300]
    calls = [(id, "sales", {"sql": f"SELECT 1000 + {n}"}) for n, id in enumerate(ids)]
    again = [("same", "sales", {"sql": "SELECT 1005"}), ("other", "no such tool!", {})]
    model.will(form.reply(calls=calls), form.reply(calls=again), form.reply("done"))
    assert statuses(shop.alice.run(AGENT)) == ["success"] * 6 + ["error"]
    told = form.results(model.requests[-1])
    *answered, unknown = [told[id] for id, _, _ in form.calls(model.requests[-1])]
    assert [json.loads(text)["rows"] for text in answered] == [[[str(1000 + n)]] for n in range(6)]
    assert "there is no tool" in unknown


def test_an_unfinished_reply_is_never_an_answer(shop, model, form):
    cases = [
        (form.reply("The total is 3", finish=form.cut_off), "cut off by its output limit"),
        (form.reply("The total is 3", finish="content_filter"), "content filter"),
        (form.reply("The total is 3", finish="RECITATION"), 'ended with "RECITATION"'),
        (form.refusal("I will not."), "was a refusal: I will not."),
        (form.reply(), "was empty"),
        (form.reply(" \n"), "was empty"),
    ]
    if form is CHAT:
        cases.append((form.reply("<think>The total may be"), "was empty"))
        cases.append((Raw({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), "PROHIBITED"))
    for reply, cause in cases:
        model.will(reply)
        with raises("DA006", cause):
            shop.alice.run(AGENT)
    assert set(shop.alice.states()) == {"FAILED"}

    two = [CALL, ("id_2", "sales", ASKED)]
    for finish, expected in ((form.cut_off, ["success", "error"]), ("schema_enforcement_failed", ["error", "error"])):
        model.will(form.reply(calls=two, finish=finish), form.reply("done"))
        assert statuses(shop.alice.run(AGENT)) == expected


def test_a_response_that_used_its_whole_limit_is_cut_off_whatever_its_status(shop, model):
    RESPONSES.define(shop, model.url, options={"max_output_tokens": 5})
    model.will(*(RESPONSES.reply("It is so", usage={"output_tokens": used}) for used in (4, 5)))
    assert answer(shop.alice.run(AGENT)) == "It is so"
    with raises("DA006", "output limit"):
        shop.alice.run(AGENT)


def test_the_step_budget_ends_a_model_that_repeats_itself(shop, model, form):
    model.otherwise = form.reply(calls=[CALL])
    with raises("DA002", "step budget"):
        shop.alice.run(AGENT)
    assert len(model.requests) == 20


def test_usage_and_cost_count_cached_tokens(shop, model, form):
    form.define(shop, model.url, price={"input": 3, "output": 15, "cache_read": "0.30", "cache_write": 3.75})
    details = {"cached_tokens": 600, "cache_write_tokens": 300}
    usage = {
        CHAT: {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050, "prompt_tokens_details": details},
        RESPONSES: {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": details},
        MESSAGES: {"input_tokens": 100, "output_tokens": 50}
        | {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300},
    }[form]
    nonsense = dict(zip(usage, [-1, 2**39, True, None], strict=False)) | {"input_tokens_details": None}
    model.will(form.reply(calls=[CALL], usage=usage), form.reply(calls=[CALL], usage=nonsense))
    model.will(form.reply(calls=[CALL]), form.reply("done", usage=usage))
    assert shop.alice.run(AGENT)["metadata"]["usage"]["tokens_consumed"] == [
        {
            "model_name": "scripted",
            "input_tokens": {"total": 2000, "cache_read": 1200, "cache_write": 600, "uncached": 200},
            "output_tokens": {"total": 100},
        }
    ]
    each = Decimal("0.002355")
    assert [row["cost"] for row in shop.alice.history("model")] == [each, 0, 0, each]
    assert shop.alice.history("team", "input_tokens, cost") == [{"input_tokens": 2000, "cost": 2 * each}]


def test_deepseeks_cache_hits_and_geminis_thinking_are_counted(shop, model):
    deepseek = {"prompt_tokens": 90, "completion_tokens": 5, "prompt_cache_hit_tokens": 64}
    gemini = {"prompt_tokens": 90, "completion_tokens": 5, "total_tokens": 295}
    model.will(CHAT.reply(calls=[CALL], usage=deepseek), CHAT.reply("done", usage=gemini))
    shop.alice.run(AGENT)
    used = shop.alice.history("model", "cached_tokens, output_tokens, cost")
    assert [tuple(row.values()) for row in used] == [(64, 5, None), (0, 205, None)]


def test_a_refused_tool_choice_is_dropped_and_still_enforced(shop, model, form):
    model.will(refuse("Thinking mode does not support this tool_choice"), form.reply("No need."))
    model.will(form.reply(calls=[CALL]), form.reply("done"))
    assert statuses(shop.alice.run(AGENT, message("q", tool_choice={"type": "required"}))) == ["success"]
    assert ["tool_choice" in request for request in model.requests[:2]] == [True, False]


def test_reasoning_returns_unchanged_and_only_to_its_own_model(shop, model, form):
    signature = {"google": {"thought_signature": "c2lnbmVk"}}
    reasoning = {"type": "reasoning", "id": "rs_1", "encrypted_content": "c2lnbmVk"}
    reasoning["summary"] = [{"type": "summary_text", "text": "First, é."}]
    if form is CHAT:
        thought = form.reply(calls=[CALL], reasoning_content="First, é.")
        thought.body["choices"][0]["message"]["tool_calls"][0]["extra_content"] = signature
    else:
        thought = form.reply("Looking.", [CALL], first=THOUGHTS if form is MESSAGES else [reasoning])
    model.will(thought, form.reply("done"), form.reply("Again."), form.reply("Another."))
    first = shop.alice.run(AGENT, thread=True)
    assert items(first, "thinking")[0] == {"text": "First, é."}
    assert "c2lnbmVk" not in json.dumps(first)
    second = shop.connect("alice").run(AGENT, following(first, "And?"))

    for request in model.requests[1:]:
        if form is CHAT:
            assert request["messages"][2]["reasoning_content"] == "First, é."
            assert request["messages"][2]["tool_calls"][0]["extra_content"] == signature
        elif form is MESSAGES:
            assert request["messages"][1]["content"] == thought.body["content"]
        else:
            assert request["input"][1:3] == thought.body["output"][:2]
        if form is not CHAT:
            form.assert_fits_the_sdk(request)

    form.define(shop, model.url, model="another")
    shop.alice.run(AGENT, following(second, "And you?"))
    assert b"c2lnbmVk" not in model.bodies[-1]
    assert b"First" not in model.bodies[-1]
    ((portable_id, _, arguments),) = form.calls(model.requests[-1])
    assert (len(portable_id), portable_id.isalnum(), arguments) == (9, True, ASKED), "as Mistral demands"


def test_a_thread_goes_on_in_any_other_format(shop, model):
    thinking = {CHAT: {"reasoning": "Hm."}, MESSAGES: {"first": THOUGHTS}}
    thinking[RESPONSES] = {"first": [{"type": "reasoning", "id": "rs_1", "summary": []}]}
    response = None
    for turn, form in enumerate([*FORMATS, *FORMATS]):
        form.define(shop, model.url)
        model.will(form.reply(calls=[(f"a.b:{turn}", "sales", ASKED)], **thinking[form]), form.reply("done"))
        response = shop.alice.run(AGENT, following(response, "More") if response else "q", thread=True)
        form.assert_fits_the_sdk(model.requests[-2])
        assert len(form.results(model.requests[-1])) == turn + 1


def test_thinking_inside_the_content_is_kept_out_of_the_answer(shop, model):
    chunks = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Four."}]
    for content in (chunks, "<think>\nHm.\n</think>\n\nFour."):
        model.will(CHAT.reply(content), "done")
        response = shop.alice.run(AGENT, thread=True)
        assert (items(response, "thinking"), answer(response)) == ([{"text": "Hm."}], "Four.")
        shop.alice.run(AGENT, following(response, "And?"))
        assert model.requests[-1]["messages"][2] == {"role": "assistant", "content": content}


def test_roles_alternate(shop, model):
    resource = {"tables": ["shop.*"], "verified_queries": [{"question": "Total?", "sql": TOTAL}]}
    shop.postgres.create("agent", AGENT, ANALYST | {"tool_resources": {"sales": resource}}, replace=True)
    model.otherwise = "done"

    def roles():
        return [each["role"] for each in model.requests[-1]["messages"]]

    shop.alice.run(AGENT, "Total?")
    assert roles() == ["system", "user"]
    assert model.last_message.startswith("Total?")
    assert "30.50" in model.last_message

    use = {"type": "tool_use", "tool_use": {"tool_use_id": "a", "name": "sales", "input": ASKED}}
    said = [("user", "1"), ("assistant", "2"), ("assistant", use), ("user", "3"), ("user", "4")]
    shop.alice.run(AGENT, {"messages": [{"role": role, "content": [item]} for role, item in said]})
    assert roles() == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert (model.requests[-1]["messages"][2]["content"], model.last_message) == ("2", "3\n\n4")

    RESPONSES.define(shop, model.url)
    model.will(RESPONSES.reply("done"))
    shop.alice.run(AGENT, "Total?")
    assert len(model.requests[-1]["input"]) == 1


def test_deepseek_and_gemini_accept_turns_that_they_did_not_write(shop, model):
    model.will(CHAT.reply(calls=[CALL]), "done")
    earlier = shop.alice.run(AGENT)
    request = {"messages": [*message("q")["messages"], earlier, *message("And?")["messages"]]}
    for complaint, added in (
        ("The `reasoning_content` in the thinking mode must be passed back to the API.", b'"reasoning_content":""'),
        ("Function call is missing a thought_signature in functionCall parts.", b"skip_thought_signature_validator"),
    ):
        model.will(refuse(complaint), "Fine.", refuse(complaint), refuse(complaint))
        assert answer(shop.alice.run(AGENT, request)) == "Fine."
        assert [added in body for body in model.bodies[-2:]] == [False, True]
        with raises("DA001", complaint):
            shop.alice.run(AGENT, request)


def test_a_model_that_takes_tools_only_as_responses_is_moved_there(shop, model):
    CHAT.define(shop, model.url, options={"reasoning_effort": "low", "max_completion_tokens": 900})
    model.will(refuse("Function tools with reasoning_effort are not supported. Please use /v1/responses instead."))
    model.will(RESPONSES.reply(calls=[CALL]), RESPONSES.reply("done"), RESPONSES.reply("Again."))
    assert statuses(shop.alice.run(AGENT)) == ["success"]
    assert answer(shop.alice.run(AGENT)) == "Again."
    assert model.paths == [CHAT.path, *[RESPONSES.path] * 3]
    RESPONSES.assert_fits_the_sdk(model.requests[2])
    assert (model.requests[2]["reasoning"], model.requests[2]["max_output_tokens"]) == ({"effort": "low"}, 900)

    model.will(refuse("Encrypted content is not supported with this model."), RESPONSES.reply("Plain."))
    assert answer(shop.alice.run(AGENT)) == "Plain."
    assert "include" not in model.requests[-1]


def test_anthropic_caches_the_prompt_and_the_conversation(shop, model):
    hour = {"type": "ephemeral", "ttl": "1h"}
    for options, marker in (({}, {"type": "ephemeral"}), ({"cache_control": hour}, hour)):
        MESSAGES.define(shop, model.url, options=options)
        model.will(MESSAGES.reply(calls=[CALL]), MESSAGES.reply(calls=[CALL]), "done")
        shop.alice.run(AGENT)
        for request, body in zip(model.requests[-3:], model.bodies[-3:], strict=True):
            assert request["system"][-1]["cache_control"] == marker
            assert request["messages"][-1]["content"][-1]["cache_control"] == marker
            assert body.count(b"cache_control") == 2
    assert model.headers[-1]["anthropic-version"] == "2023-06-01"


def test_anthropic_thinking_has_room_and_is_never_forced_to_call(shop, model):
    MESSAGES.define(shop, model.url, options={"thinking": {"type": "enabled", "budget_tokens": 30_000}})
    model.will(MESSAGES.reply(calls=[CALL], first=THOUGHTS), "done")
    shop.alice.run(AGENT, message("q", tool_choice={"type": "required"}))
    MESSAGES.assert_fits_the_sdk(model.requests[0])
    assert model.requests[0]["max_tokens"] > 30_000
    assert "tool_choice" not in model.requests[0]


def test_anthropic_thinking_is_left_out_once_what_preceded_it_has_changed(shop, model):
    MESSAGES.define(shop, model.url)

    def turn(request, name):
        def thought(suffix):
            return [{"type": "thinking", "thinking": "Hm.", "signature": name + suffix}]

        model.will(MESSAGES.reply(calls=[(name, "sales", ASKED)], first=thought("1")))
        model.will(MESSAGES.reply("done", first=thought("2")))
        response = shop.alice.run(AGENT, request, thread=True)
        return response, [block["signature"] for block in MESSAGES.turns(model.requests[-1]) if "signature" in block]

    response, _ = turn("q", "a")
    response, sent = turn(following(response, "q"), "b")
    assert sent == ["a1", "a2", "b1"]
    shop.postgres.do("COMMENT ON TABLE shop.orders IS 'This changes the system prompt.'")
    response, sent = turn(following(response, "q"), "c")
    assert sent == ["c1"]
    response, sent = turn(following(response, "q"), "d")
    assert sent == ["c1", "c2", "d1"]
    shop.postgres.do("COMMENT ON TABLE shop.orders IS NULL")
    response, sent = turn(following(response, "q"), "e")
    assert sent == ["e1"], "a and b would fit again, but no gap may be left"

    model.will(refuse("messages.1.content.0: Invalid `signature` in `thinking` block"), "Fine.")
    assert answer(shop.alice.run(AGENT, following(response, "q"))) == "Fine."
    assert b"signature" not in model.bodies[-1]
