"""Ours and the peers behind one interface: `each`, `batch`, `check` and `memory`."""

import json
import time
from contextlib import ExitStack, contextmanager

import psutil
import work
from stage import AGENT, Child

from support.database import answer, message

OURS, LANGGRAPH, DBOS, AGENTS_SDK = "Ours", "LangGraph", "Pydantic AI + DBOS", "Agents SDK"
PEERS = {LANGGRAPH: "with_langgraph", DBOS: "with_dbos", AGENTS_SDK: "with_agents_sdk"}
STORING_PEERS = (LANGGRAPH, DBOS)

_STORED = """
SELECT task.result,
       (SELECT count(*) FROM user_ai_agent_model_history WHERE team_exec_id = id AND state = 'SUCCEEDED'),
       (SELECT count(*) FROM user_ai_agent_tool_history WHERE team_exec_id = id AND state = 'SUCCEEDED')
FROM unnest(%s::text[]) WITH ORDINALITY AS asked (id, place)
JOIN user_ai_agent_team_history AS team ON team.team_exec_id = id AND team.state = 'SUCCEEDED'
JOIN user_ai_agent_task_history AS task ON task.team_exec_id = id
ORDER BY place
"""


def private_bytes(pid):
    """Resident anonymous memory: no shared buffers and no mapped libraries, which a second process would share."""
    memory = psutil.Process(pid).memory_info()
    return memory.rss - memory.shared


class Ours:
    """Timed at the client, from building the request to parsing the response."""

    def __init__(self, db):
        self.db = db
        self.session = db.connect(work.ROLE)
        self.bare = private_bytes(self.session.pid)
        self.unchecked = []

    def each(self, numbers):
        seconds = []
        for number in numbers:
            started = time.perf_counter()
            self.unchecked.append((number, self.session.run(AGENT, work.question(number))))
            seconds.append(time.perf_counter() - started)
        return seconds

    def batch(self, numbers, concurrency):
        started = time.perf_counter()
        bodies = [json.dumps(message(work.question(number))) for number in numbers]
        sql = "SELECT response, error FROM data_agent_run_many(%s, %s::jsonb[], %s)"
        rows = self.session.rows(sql, AGENT, bodies, concurrency)
        seconds = time.perf_counter() - started
        work.check([error for _, error in rows if error], [], "the batch's errors")
        self.unchecked += zip(numbers, (response for response, _ in rows), strict=True)
        return seconds

    def check(self):
        runs, self.unchecked = self.unchecked, []
        expected = [work.answer(number) for number, _ in runs]
        work.check([answer(response) for _, response in runs], expected, "our answers")
        # On another connection, which sees only what is committed and adds nothing to this one's memory.
        stored = getattr(self.db, work.ROLE).rows(_STORED, [response["metadata"]["run_id"] for _, response in runs])
        work.check(stored, [(text, 2, 1) for text in expected], "our history")
        return len(runs)

    def memory(self):
        return private_bytes(self.session.pid) - self.bare

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.session.connection.close()


class Peer(Child):
    """Timed inside its own process, so the pipe to it costs it nothing."""

    def __init__(self, name, stage, db, set_up):
        url = stage.cluster.url(db.name, work.ROLE)
        super().__init__("-m", "peers", PEERS[name], url, stage.model_url, "set-up" if set_up else "ready")

    def _call(self, *request):
        return json.loads(self.tell(json.dumps(request)))

    def each(self, numbers):
        return self._call("each", list(numbers))

    def batch(self, numbers, concurrency):
        return self._call("batch", list(numbers), concurrency)

    def check(self):
        return self._call("check")

    def memory(self):
        return private_bytes(self.process.pid)


def start(name, stage, db, set_up=False):
    return Ours(db) if name == OURS else Peer(name, stage, db, set_up)


def confirm(contender, runs):
    work.check(contender.check(), runs, "the number of checked runs")


@contextmanager
def warmed_up(stage, db):
    with ExitStack() as stack:
        contenders = {}
        for name in (OURS, *PEERS):
            contenders[name] = stack.enter_context(start(name, stage, db, set_up=True))
            contenders[name].each(range(20))
            confirm(contenders[name], 20)
        yield contenders
