"""An agent run from SQL, from request to response."""

from support.clusters import TOTAL
from support.database import answer, results
from support.model_server import query


def test_a_question_costs_two_model_calls_and_runs_as_the_caller(shop, model):
    for session, total in ((shop.alice, "30.50"), (shop.bob, "400.00")):
        model.will(query(TOTAL), "That is the total.")
        response = session.run("shop.analyst", "What is the total?")
        assert [item["type"] for item in response["content"]] == ["tool_use", "tool_result", "table", "text"]
        assert results(response)[0]["result_set"]["data"] == [[total]]
        assert answer(response) == "That is the total."
        assert total in model.last_message
        assert session.states() == ["SUCCEEDED"]
    assert len(model.requests) == 4
