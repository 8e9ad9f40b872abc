"""A database with the product installed, and sessions in it under different roles."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
from psycopg.rows import dict_row

PROGRAM = Path(sys.executable).with_name("data-agent")
# Every response that a test receives, for the conformance check in conftest.py.
responses = []


def message(*content, **fields):
    items = [{"type": "text", "text": item} if isinstance(item, str) else item for item in content]
    return {"messages": [{"role": "user", "content": items}], **fields}


def following(response, *content):
    """The next request in a response's thread."""
    metadata = response["metadata"]
    return message(*content, thread_id=metadata["thread_id"], parent_message_id=metadata["assistant_message_id"])


def items(response, kind):
    return [item[kind] for item in response["content"] if item["type"] == kind]


def results(response):
    return [result["content"][0]["json"] for result in items(response, "tool_result")]


def answer(response):
    return "\n\n".join(items(response, "text"))


def decoded(text):
    responses.append(json.loads(text, parse_float=Decimal))
    return responses[-1]


@contextmanager
def raises(sqlstate, *phrases):
    """An error with this SQLSTATE that names each phrase and shows no traceback."""
    with pytest.raises(psycopg.Error) as caught:
        yield caught
    text = str(caught.value)
    assert caught.value.sqlstate == sqlstate, text
    assert "Traceback" not in text
    for phrase in phrases:
        assert phrase in text


def eventually(check, seconds=60):
    began = time.monotonic()
    while not (found := check()):
        waited = time.monotonic() - began
        assert waited < seconds, "it never happened"
        time.sleep(max(0.01, waited / 100))  # A long wait would otherwise take processor time from other tests.
    return found


def in_background(function, /, *arguments, **keywords):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments, **keywords)
    pool.shutdown(wait=False)
    return future


def cli(*arguments, input=None, env=None):
    return subprocess.run(
        [PROGRAM, *map(str, arguments)], input=input or "", env=env, capture_output=True, text=True, check=False
    )


def schema_dump(db):
    dumped = db.cluster.run("pg_dump", "--schema-only", "--schema=data_agent*", db.url).stdout
    return [line for line in dumped.splitlines() if not line.startswith(("\\restrict", "\\unrestrict"))]


class Session:
    def __init__(self, url):
        self.url = url
        self.connection = psycopg.connect(url, autocommit=True, options="-c search_path=public,data_agent")
        self.pid = self.connection.info.backend_pid
        self.notices = []
        self.connection.add_notice_handler(lambda notice: self.notices.append(notice.message_primary))

    def do(self, sql, *arguments):
        return self.connection.execute(sql, arguments or None)

    def rows(self, sql, *arguments):
        return self.do(sql, *arguments).fetchall()

    def dicts(self, sql, *arguments):
        return self.connection.cursor(row_factory=dict_row).execute(sql, arguments or None).fetchall()

    def column(self, sql, *arguments):
        return [row[0] for row in self.rows(sql, *arguments)]

    def value(self, sql, *arguments):
        (only,) = self.column(sql, *arguments)
        return only

    def create(self, kind, name, spec, replace=False):
        text = spec if isinstance(spec, str) else json.dumps(spec)
        self.do(f"SELECT data_agent.create_{kind}(%s, %s, %s)", name, text, replace)

    def grant(self, kind, name, role):
        self.do("SELECT data_agent.grant_usage(%s, %s, %s)", kind, name, role)

    def run(self, agent, request="q", thread=False, function="data_agent_run"):
        """`request` is a whole request, or just a question."""
        body = json.dumps(message(request) if isinstance(request, str) else request)
        return decoded(self.value(f"SELECT data_agent.{function}(%s, %s::text, %s)", agent, body, thread))

    def resume(self, response, answer=None, approve=None):
        run_id = response["metadata"]["run_id"]
        return decoded(self.value("SELECT data_agent.resume_run(%s, %s, %s)", run_id, answer, approve))

    def tool(self, agent, name, **arguments):
        return self.value(
            "SELECT data_agent.run_tool(%s, %s, %s)", agent, name, json.dumps(arguments, ensure_ascii=False)
        )

    def history(self, view, columns="*", audience="user"):
        return self.dicts(f"SELECT {columns} FROM data_agent.{audience}_ai_agent_{view}_history ORDER BY start_date")

    def states(self, view="team", audience="user"):
        return [row["state"] for row in self.history(view, "state", audience)]


class Database:
    """`db.alice` is a kept session as that role, and `db.connect("alice")` a new one."""

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        self.url = cluster.url(name)
        self._sessions = []

    def connect(self, role="postgres"):
        self._sessions.append(Session(self.cluster.url(self.name, role)))
        return self._sessions[-1]

    def __getattr__(self, role):
        if role.startswith("_"):
            raise AttributeError(role)
        setattr(self, role, self.connect(role))
        return getattr(self, role)

    def wait_until_up(self):
        eventually(lambda: self.cluster.run("pg_isready", "-d", self.url, check=False).returncode == 0)

    def load(self, path):
        psql = [self.cluster.programs / "psql", "-qX", "-v", "ON_ERROR_STOP=1", "-d", self.url, "-f", path]
        subprocess.run(psql, check=True, capture_output=True)

    def close(self):
        """Closes every session. A role's next use opens a new one."""
        for session in self._sessions:
            session.connection.close()
        for role in [role for role, kept in vars(self).items() if isinstance(kept, Session)]:
            delattr(self, role)
