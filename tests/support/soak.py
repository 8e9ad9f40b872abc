"""Many connections under random cancels, terminations, rollbacks, provider faults and crashes."""

import json
import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

import psycopg

from support.clusters import TOTAL
from support.database import Session, eventually, in_background, message, results
from support.model_server import RESET, Raw, Say, query

TOTALS = {"alice": "30.50", "bob": "400.00"}
CLIENTS = "SELECT pid FROM pg_stat_activity WHERE usename IN ('alice', 'bob') AND state = 'active' ORDER BY pid"
JOURNALS = "SELECT pid FROM pg_stat_activity WHERE usename LIKE 'data_agent%' ORDER BY pid"


class Soak:
    def __init__(self, db, model, runs, seed):
        self.db, self.runs, self.seed = db, runs, seed
        self.returned = {}
        self.outcomes = Counter()
        self.lock = threading.Lock()
        self.over = threading.Event()
        self.crashes = 0
        self._faults = random.Random(seed)
        model.records, model.otherwise = False, self._reply

    def _reply(self, request):
        roll = self._faults.random()
        if roll < 0.04:
            faults = [
                RESET,
                Raw({"error": "down"}, 500),
                Raw(b"<html>"),
                Raw({"choices": []}),
                Say("cut", finish="length"),
            ]
            return faults[int(roll * 1000) % len(faults)]
        time.sleep(0.02 if roll < 0.2 else 0)
        return "done" if request["messages"][-1]["role"] == "tool" else query(TOTAL)

    def _call(self, session, chance):
        """One statement, and the responses that it returned."""
        session.do(f"BEGIN; SET LOCAL statement_timeout = {chance.randint(1, 80) if chance.random() < 0.05 else 0}")
        if chance.random() < 0.05:
            sql = "SELECT response FROM data_agent_run_many('shop.analyst', array_fill(%s::jsonb, '{8}'))"
            responses = [each for each in session.column(sql, json.dumps(message("q"))) if each]
        else:
            sql = "SELECT data_agent_run('shop.analyst', %s::text, %s)::jsonb"
            responses = session.column(sql, json.dumps(message("q")), chance.random() < 0.2)
        return responses

    def _client(self, number):
        chance, role, session = random.Random(f"{self.seed}/{number}"), list(TOTALS)[number % 2], None
        while not self.over.is_set():
            try:
                session = session or Session(self.db.cluster.url(self.db.name, role))
                responses = self._call(session, chance)
                with self.lock:
                    for response in responses:
                        assert results(response)[0]["result_set"]["data"] == [[TOTALS[role]]]
                        self.returned[response["metadata"]["run_id"]] = role
                session.do("ROLLBACK" if chance.random() < 0.2 else "COMMIT")
            except psycopg.Error as error:
                with self.lock:
                    self.outcomes[error.sqlstate or "disconnected"] += 1
                with suppress(psycopg.Error, AttributeError):
                    session.do("ROLLBACK")
                if not session or session.connection.closed:
                    session = None
                    time.sleep(0.05)
        return session

    def _disturb(self, chance):
        with psycopg.connect(self.db.url, autocommit=True) as admin:
            action, among = chance.choices(
                [("cancel", CLIENTS), ("terminate", CLIENTS), ("terminate", JOURNALS)], [20, 1, 2]
            )[0]
            if not (pids := admin.execute(among).fetchall()):
                return
            if self.crashes < 2 and len(self.returned) > self.runs * (self.crashes + 1) / 3:
                os.kill(admin.info.backend_pid, signal.SIGKILL)
                self.crashes += 1
                eventually(lambda: self.db.cluster.log.read_text().count("reinitializing") == self.crashes)
            else:
                admin.execute(f"SELECT pg_{action}_backend(%s)", chance.choice(pids))

    def run(self, connections):
        clients = [in_background(self._client, number) for number in range(connections)]
        chance = random.Random(self.seed)
        try:
            while (len(self.returned) < self.runs or self.crashes < 2) and not any(each.done() for each in clients):
                time.sleep(chance.uniform(0, 0.2))
                with suppress(psycopg.OperationalError):
                    self._disturb(chance)
        finally:
            self.over.set()
        # They stay open during the checks: a run must not read FAILED only because its client has gone.
        sessions = [each.result() for each in clients]
        self.db.close()
        self.db.wait_until_up()
        self._check()
        for session in filter(None, sessions):
            session.connection.close()

    def _check(self):
        admin = self.db.admin
        for view in ("team", "task", "tool", "model"):
            live = f"SELECT count(*) FROM dba_ai_agent_{view}_history WHERE state = 'RUNNING' OR end_date IS NULL"
            eventually(lambda live=live: admin.value(live) == 0, 5)  # Sooner than an idle journal closes.
        whole = dict(
            admin.rows("""
                SELECT team_exec_id, team_invoker FROM dba_ai_agent_team_history AS run
                WHERE state = 'SUCCEEDED' AND (model_calls, tool_calls) = (2, 1)
                  AND (SELECT count(*) FROM dba_ai_agent_task_history
                       WHERE team_exec_id = run.team_exec_id AND result = 'done') = 1
                  AND (SELECT count(output) FROM dba_ai_agent_tool_history
                       WHERE team_exec_id = run.team_exec_id) = 1
                  AND (SELECT count(reply) FROM dba_ai_agent_model_history
                       WHERE team_exec_id = run.team_exec_id) = 2""")
        )
        assert self.returned.items() - whole.items() == set()
        log = self.db.cluster.log.read_text(errors="replace")
        assert log.count("was terminated by signal") == log.count("terminated by signal 9") == 2
        assert "Traceback" not in log, log[log.index("Traceback") :][:3000]
        # 57P0x: terminated, crashed or not up yet. 25P02: a cancel that hit between two statements.
        assert set(self.outcomes) <= {
            "57014",
            "DA001",
            "DA003",
            "DA006",
            "57P01",
            "57P02",
            "57P03",
            "25P02",
            "disconnected",
        }
        codes = dict(
            admin.rows("SELECT coalesce(error_code, 'ok'), count(*) FROM dba_ai_agent_team_history GROUP BY 1")
        )
        print(
            f"\n{len(self.returned)} runs returned. History by error code: {codes}. Clients saw: {dict(self.outcomes)}"
        )
