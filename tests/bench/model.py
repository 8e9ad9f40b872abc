"""The scripted model, as a process. It prints its port, takes each line of input as a delay, and ends with them."""

import asyncio
import json
import re
import sys
from itertools import count

import uvloop
from work import TOOL

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_CUSTOMER = re.compile(r"total for customer (\d+)")
_CALL = re.compile(r"Call (\w+) with (\{.*\})")
_AMOUNT = re.compile(r"\d+\.25\b")
_ids = count()
delay = 0.0


def reply_to(message):
    text = str(message["content"])
    if message["role"] == "tool":
        amount = _AMOUNT.search(text)
        return {"content": f"The total is {amount[0]}." if amount else f"I read: {text[:200]}"}
    if asked := _CALL.search(text):
        name, arguments = asked.groups()
    else:
        sql = f"SELECT sum(amount) FROM shop.orders WHERE customer = {_CUSTOMER.search(text)[1]}"
        name, arguments = TOOL, json.dumps({"sql": sql})
    call = {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"content": None, "tool_calls": [call]}


def response(request):
    message = {"role": "assistant"} | reply_to(json.loads(request)["messages"][-1])
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    completion = {"id": f"chat_{next(_ids)}", "object": "chat.completion", "created": 1, "model": "scripted"}
    body = json.dumps(completion | {"choices": [choice], "usage": usage}).encode()
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport
        self.received = bytearray()

    def data_received(self, data):
        self.received += data
        start = self.received.find(b"\r\n\r\n") + 4
        if start >= 4 and self.received.startswith(b"GET"):  # A new backend asks what kind of server this is.
            self.received.clear()
            self.transport.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        if start < 4 or len(self.received) < start + int(_LENGTH.search(self.received, 0, start)[1]):
            return
        reply = response(self.received[start:])
        self.received.clear()
        if delay:
            asyncio.get_running_loop().call_later(delay, self.transport.write, reply)
        else:
            self.transport.write(reply)


async def serve():
    global delay
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        delay = float(line)
        print(delay, flush=True)


if __name__ == "__main__":
    uvloop.run(serve())
