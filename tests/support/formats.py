"""The three wire formats behind one face, so that a test can send any reply and read any request in each."""

import json
from collections.abc import Iterator
from functools import cache

from support.model_server import Raw


@cache
def _adapter(kind):
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _settled(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: _settled(item) for key, item in value.items()}
    return [_settled(item) for item in value] if isinstance(value, list | Iterator) else value


class Format:
    """A call is (id, name, arguments), with the arguments exactly as they go on the wire."""

    suffix = ""
    provider = "openai"

    def define(self, db, url, name="scripted", **keys):
        spec = {"provider": self.provider, "base_url": url + self.suffix, "default": True, "max_retries": 0}
        db.postgres.create("model", name, spec | keys, replace=True)

    def assert_fits_the_sdk(self, request):
        # Validation drops the keys that the type lacks, so equality shows that there are none.
        assert _settled(_adapter(self.request_type()).validate_python(request)) == request


class Chat(Format):
    path, cut_off = "/v1/chat/completions", "length"

    def request_type(self):
        from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

        return CompletionCreateParamsNonStreaming

    def reply(self, text=None, calls=(), finish="stop", usage=None, **fields):
        made = [{"id": id, "type": "function", "function": {"name": n, "arguments": given}} for id, n, given in calls]
        message = {"role": "assistant", "content": text, "tool_calls": made or None} | fields
        return Raw({"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage})

    def refusal(self, why):
        return self.reply(refusal=why)

    def turns(self, request):
        return request["messages"]

    def calls(self, request):
        made = [each for message in request["messages"] for each in message.get("tool_calls", [])]
        return [(each["id"], each["function"]["name"], json.loads(each["function"]["arguments"])) for each in made]

    def results(self, request):
        return {each["tool_call_id"]: each["content"] for each in request["messages"] if each["role"] == "tool"}


class Responses(Format):
    suffix, path, cut_off = "/responses", "/v1/responses", "max_output_tokens"

    def request_type(self):
        from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

        return ResponseCreateParamsNonStreaming

    def reply(self, text=None, calls=(), finish=None, usage=None, first=()):
        said = [self._message({"type": "output_text", "text": text, "annotations": []})] if text else []
        made = [{"type": "function_call", "call_id": id, "name": name, "arguments": given} for id, name, given in calls]
        ending = {"status": "incomplete", "incomplete_details": {"reason": finish}} if finish else {}
        return Raw({"status": "completed", "error": None, "output": [*first, *said, *made], "usage": usage} | ending)

    def _message(self, part):
        return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}

    def refusal(self, why):
        return self.reply(first=[self._message({"type": "refusal", "refusal": why})])

    def turns(self, request):
        return request["input"]

    def calls(self, request):
        made = [item for item in request["input"] if item.get("type") == "function_call"]
        return [(item["call_id"], item["name"], json.loads(item["arguments"])) for item in made]

    def results(self, request):
        return {item["call_id"]: item["output"] for item in request["input"] if "output" in item}


class Messages(Format):
    provider, path, cut_off = "anthropic", "/v1/messages", "max_tokens"

    def request_type(self):
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

        return MessageCreateParamsNonStreaming

    def reply(self, text=None, calls=(), finish="end_turn", usage=None, first=(), **fields):
        said = [{"type": "text", "text": text}] if text else []
        made = [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
        return Raw({"content": [*first, *said, *made], "stop_reason": finish, "usage": usage} | fields)

    def refusal(self, why):
        return self.reply(finish="refusal", stop_details={"type": "refusal", "explanation": why})

    def turns(self, request):
        return [block | {"cache_control": None} for message in request["messages"] for block in message["content"]]

    def calls(self, request):
        return [(each["id"], each["name"], each["input"]) for each in self.turns(request) if each["type"] == "tool_use"]

    def results(self, request):
        return {each["tool_use_id"]: each["content"] for each in self.turns(request) if each["type"] == "tool_result"}


CHAT, RESPONSES, MESSAGES = FORMATS = Chat(), Responses(), Messages()


def name_of(form):
    return type(form).__name__.lower()
