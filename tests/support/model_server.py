"""A scripted model on loopback that speaks Chat Completions and Messages, and is strict where real servers are."""

import json
import re
import socket
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

_ids = count()


@dataclass
class Say:
    """A reply in whichever protocol was asked. `extra` goes into an OpenAI message as it is."""

    text: str | None = None
    calls: list = field(default_factory=list)
    finish: str | None = None
    extra: dict = field(default_factory=dict)
    tokens: tuple = (100, 10)


@dataclass
class Raw:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


class Hold:
    """Keeps the client waiting until it is released or hangs up. With `drip`, it sends a byte now and then."""

    def __init__(self, then="released", drip=False):
        self.then = then
        self.drip = drip
        self.reached = threading.Event()
        self.released = threading.Event()
        self.hung_up = threading.Event()


RESET = object()
ENDLESS = "SELECT count(*) FROM generate_series(1, 100000) a, generate_series(1, 100000) b"


def call(tool, /, **arguments):
    return Say(calls=[(tool, arguments)])


def step(tool, /, **arguments):
    """A call as a constrained model writes it."""
    return json.dumps({"tool": tool, "arguments": arguments})


def query(sql, tool="sales"):
    return call(tool, sql=sql)


def _openai_reply(say):
    message = {"role": "assistant", "content": say.text}
    if say.calls:
        message["tool_calls"] = [
            {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for name, given in say.calls
        ]
    finish = say.finish or ("tool_calls" if say.calls else "stop")
    usage = {"prompt_tokens": say.tokens[0], "completion_tokens": say.tokens[1], "total_tokens": sum(say.tokens)}
    choice = {"index": 0, "message": message | say.extra, "finish_reason": finish}
    return {"id": "r", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}


def _anthropic_reply(say):
    blocks = [{"type": "text", "text": say.text}] if say.text else []
    blocks += [{"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": i} for name, i in say.calls]
    finish = say.finish or ("tool_use" if say.calls else "end_turn")
    usage = {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]}
    return {"id": "r", "type": "message", "role": "assistant", "content": blocks, "stop_reason": finish, "usage": usage}


def _complaint(request, anthropic):
    names = [tool["name"] if anthropic else tool["function"]["name"] for tool in request.get("tools", [])]
    unanswered = []
    for message in request["messages"]:
        if anthropic:
            blocks = message["content"]
            if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                return "empty content"
            made = [(block["id"], block["name"]) for block in blocks if block["type"] == "tool_use"]
            answers = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        else:
            made = [(each["id"], each["function"]["name"]) for each in message.get("tool_calls", [])]
            answers = [message["tool_call_id"]] if message["role"] == "tool" else []
            if not all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in message.get("tool_calls", [])):
                return "arguments are not an object"
        if answers != unanswered[: len(answers)] or (unanswered and not answers):
            return "a tool call and its result are not paired"
        unanswered = unanswered[len(answers) :] + [call_id for call_id, _ in made]
        if len(set(unanswered)) < len(unanswered) or not all(unanswered):
            return "empty or repeated call ids"
        names += [name for _, name in made]
    if unanswered:
        return "a tool call has no result"
    return next((f"illegal tool name {n}" for n in names if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", n)), None)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        page = self.server.pages.get(self.path)
        body = page() if callable(page) else page
        # libcurl silently repeats a request that breaks on a kept connection, so the first real one gets a new one.
        self.close_connection = True
        self._send(Raw(body, 404 if page is None else 200, {"Connection": "close"}))

    def do_POST(self):
        model = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path in model.pages:
            self.do_GET()
            return
        request = json.loads(body)
        if model.records:
            model.requests.append(request)
            model.bodies.append(body)
            model.headers.append(self.headers)
            model.paths.append(self.path)
        anthropic = "/messages" in self.path
        if "messages" in request and (complaint := _complaint(request, anthropic)):
            step = Raw({"error": {"message": complaint}}, 400)
        else:
            step = model.next_step()
        while callable(step) or isinstance(step, Hold):
            step = step(request) if callable(step) else self._hold(step)
        if step is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
            self.close_connection = True
            return
        if not isinstance(step, Raw):
            step = Raw((_anthropic_reply if anthropic else _openai_reply)(Say(step) if isinstance(step, str) else step))
        self._send(step)

    def _send(self, step):
        data = step.body if isinstance(step.body, bytes) else json.dumps(step.body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(data)} | step.headers
        head = f"HTTP/1.1 {step.status} Scripted\r\n" + "".join(f"{k}: {v}\r\n" for k, v in headers.items())
        self.wfile.write(head.encode() + b"\r\n" + data)

    def _hold(self, hold):
        if hold.drip:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
        hold.reached.set()
        while not hold.released.wait(0.01) and not self.server.closing:
            try:
                if hold.drip:
                    self.wfile.write(b" ")
                gone = not self.connection.recv(1, socket.MSG_DONTWAIT | socket.MSG_PEEK)
            except OSError as error:
                gone = not isinstance(error, BlockingIOError)
            if gone:
                hold.hung_up.set()
                return RESET
        return hold.then


class ModelServer(ThreadingHTTPServer):
    """A step of its script is text, a Say, a Raw, a Hold, RESET, or a function from the request to one of those."""

    request_queue_size = 1024

    def __init__(self, tls=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.closing = False
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.script = deque()
        self.otherwise = Raw({"error": {"message": "the script has ended"}}, 400)
        self.records = True
        # What it says of itself, by path. These requests are not recorded, and take no step of the script.
        self.pages = {}
        self.requests, self.bodies, self.headers, self.paths = [], [], [], []

    def pose_as_ollama(self, window=4096, parameters=70 * 10**9, capabilities=("completion", "tools")):
        """With the model `scripted`, which is not loaded until it is asked for."""
        loaded = []
        self.pages = {
            "/v1/models": {"data": [{"id": "scripted:latest", "owned_by": "library"}]},
            "/api/ps": lambda: {"models": loaded},
            "/api/generate": lambda: loaded.append({"name": "scripted:latest", "context_length": window}) or {},
            "/api/show": {"capabilities": capabilities, "model_info": {"general.parameter_count": parameters}},
        }

    def will(self, *steps):
        self.script.extend(steps)

    def next_step(self):
        try:
            return self.script.popleft()
        except IndexError:
            return self.otherwise

    def handle_error(self, request, client_address):
        pass  # Clients hang up on purpose.

    def __exit__(self, *_):
        self.closing = True
        self.shutdown()
        self.server_close()

    @property
    def system(self):
        """The system prompt of the last OpenAI request."""
        return self.requests[-1]["messages"][0]["content"]

    @property
    def last_message(self):
        return self.requests[-1]["messages"][-1]["content"]


def answers_with(sql, tool="sales"):
    """For `otherwise`: proposes one query for each question, then answers."""
    return lambda request: "done" if request["messages"][-1]["role"] == "tool" else query(sql, tool)


def shout(request):
    """For `otherwise`: the question in capitals, or HTTP 400 if it holds "bad"."""
    question = request["messages"][1]["content"]
    return Raw({"error": "no"}, 400) if "bad" in question else question.upper()
