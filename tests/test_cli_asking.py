"""ask, runs and trace."""

import json
import os
import pty
import re
import select
import signal
import subprocess
from contextlib import contextmanager

import pytest

from support.clusters import ANALYST, TOTAL
from support.database import PROGRAM, cli, in_background
from support.model_server import Hold, Raw, Say, call, query

HOSTILE = "\x1b]0;title\x07\x9b2J\u202e[bold]x[/bold]"
SHOWN = r"\x1b]0;title\x07\x9b2J\u202e[bold]x[/bold]"


@pytest.fixture
def desk(shop):
    shop.postgres.do("""
        CREATE TABLE shop.refunds (id int); GRANT INSERT ON shop.refunds TO alice;
        CREATE FUNCTION shop.refund(id int) RETURNS void LANGUAGE sql
        BEGIN ATOMIC INSERT INTO shop.refunds VALUES (id); END
    """)
    tools = [{"tool_spec": {"type": "generic", "name": name}} for name in ("refund", "locate")]
    spec = {
        "tools": ANALYST["tools"] + tools,
        "tool_resources": ANALYST["tool_resources"] | {"refund": {"identifier": "shop.refund"}},
        "enable_human_tool": True,
    }
    shop.owner.create("agent", "shop.analyst", spec, replace=True)
    return shop


class Screen:
    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.unread = b""

    def shows(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.descriptor], [], [], 30)[0], self.unread
            self.unread += os.read(self.descriptor, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def types(self, text):
        os.write(self.descriptor, text.encode())


@contextmanager
def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    # A test runner in the background passes on an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([PROGRAM, *arguments], **streams, env=os.environ | {"TERM": "xterm"}) as process:
        signal.signal(signal.SIGINT, inherited)
        try:
            yield process, Screen(ours)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_a_conversation_shows_progress_asks_before_it_writes_and_survives_failures(desk, model):
    slow, endless = Hold(then=query(TOTAL)), Hold()
    with on_a_terminal("ask", "shop.analyst", "-d", desk.alice.url) as (process, screen):
        model.will(slow, Say(calls=[("refund", {"id": 1}), ("refund", {"id": 2})]), call("ask_human", question="More?"))
        screen.shows("> ")
        screen.types("Refund me\n")
        screen.shows("Waiting for scripted")
        screen.types("y\n")  # Typed before there was anything to approve.
        slow.released.set()
        assert '"id": 1' in screen.shows("[y/N] ")
        screen.types("n\n")
        screen.shows("Why not?")
        screen.types("Too old\n")
        assert '"id": 2' in screen.shows("[y/N] ")
        screen.types("y\n")
        assert "More?" in screen.shows("Your answer: ")
        assert "Too old" in json.dumps(model.requests[-1])
        assert desk.postgres.column("SELECT id FROM shop.refunds") == [2]

        model.will("All done.", endless, Raw({"error": {"message": "Out of credit"}}, 400), "Still here.")
        screen.types("No\n")
        screen.shows("All done.")
        screen.shows("> ")
        screen.types("Take for ever\n")
        assert endless.reached.wait(30)
        process.send_signal(signal.SIGINT)
        screen.shows("Stopped.")
        assert endless.hung_up.wait(30)
        for question, reply in (("Fail\n", "Out of credit"), ("Hello?\n", "Still here.")):
            screen.shows("> ")
            screen.types(question)
            screen.shows(reply)
        assert "Refund me" in json.dumps(model.requests[-1])
        screen.shows("> ")
        screen.types("\x04")
        screen.shows("--thread")
        assert process.wait(30) == 0


def test_without_a_terminal_only_an_explicit_option_approves(desk, model):
    ask = ("ask", "shop.analyst", "-d", desk.alice.url)
    model.will(call("ask_human", question="Which?"), call("locate"), call("refund", id=7))
    paused = cli(*ask, input="\ufeffRefund\r\n\r\nSeven\r\ny\r\n")
    assert paused.returncode == 3
    assert model.requests[0]["messages"][-1]["content"] == "Refund"
    assert "Seven" in json.dumps(model.requests[1])
    assert "not available from the command line" in model.last_message
    assert desk.postgres.column("SELECT id FROM shop.refunds") == []

    thread = re.search(r"--thread (\d+)", paused.stderr)[1]
    assert cli(*ask, "yes", "--thread", thread).returncode == 1
    model.will(call("refund", id=8), "Refunded one.")
    assert cli(*ask, "--thread", thread, "--approve").returncode == 3
    assert cli(*ask, "--thread", thread, "--deny").stdout == "Refunded one.\n"
    assert desk.postgres.column("SELECT id FROM shop.refunds") == [7]
    assert "no call waits" in cli(*ask, "--thread", thread, "--approve").stderr
    assert "approved by alice; committed" in cli("trace", "-d", desk.alice.url).stdout


def test_builtin_s_rows_are_shown_once(shop):
    verified = [{"question": "Orders?", "sql": "SELECT id, amount FROM orders ORDER BY 1"}]
    resources = {"sales": {"tables": ["shop.*"], "verified_queries": verified}}
    spec = ANALYST | {"models": {"orchestration": "builtin"}, "tool_resources": resources}
    shop.owner.create("agent", "shop.analyst", spec, replace=True)
    printed = cli("ask", "shop.analyst", "Orders?", "-d", shop.alice.url).stdout
    assert re.findall(r"\d+\.\d+", printed) == ["10.50", "20.00"]


def test_text_from_models_and_tables_stays_text(shop, model):
    sql = f"SELECT '{HOSTILE}' AS \"{HOSTILE}\", 1.10 AS n"
    model.will(call(HOSTILE), query(sql), HOSTILE, query(sql), HOSTILE)
    url = shop.alice.url
    asked, traced = cli("ask", "shop.analyst", HOSTILE, "-d", url), cli("trace", "-d", url)
    assert asked.stdout.count(SHOWN) == 3
    assert "1.10" in asked.stdout
    assert f"result: {SHOWN}" in traced.stdout
    as_json = cli("ask", "shop.analyst", "q", "-d", url, "--json")
    assert json.loads(as_json.stdout)["content"][-1]["text"] == HOSTILE
    for done in (asked, traced, as_json, cli("trace", "-d", url, "--full"), cli("trace", "-d", url, "--json")):
        assert done.returncode == 0
        assert (done.stdout + done.stderr).replace("\n", "").isprintable()


def test_runs_and_trace_show_each_role_what_it_may_see(shop, model):
    def listed(session, *options):
        return [run["team_exec_id"] for run in json.loads(cli("runs", "-d", session.url, "--json", *options).stdout)]

    shop.postgres.do(f"ALTER ROLE bob IN DATABASE {shop.name} SET DateStyle = 'SQL, DMY'")
    model.will(query(TOTAL), "It is 30.50.")
    good = shop.alice.run("shop.analyst", "My secret")["metadata"]["run_id"]
    failed = shop.bob.run("shop.analyst", function="try_data_agent_run")["request_id"]
    assert listed(shop.alice, "--since", "2 hours", "--agent", "SHOP.ANALYST") == [good]
    assert listed(shop.auditor, "--all", "--agent", "analyst") == [good, failed]
    assert listed(shop.auditor, "--all", "--state", "waiting,Failed") == [failed]
    assert listed(shop.auditor, "--all", "-n", "1") == [failed]
    assert listed(shop.alice, "--since", "2999-01-01") == []
    shop.owner.create("agent", "shop.idle", {})
    assert listed(shop.owner, "--agent", "idle") == listed(shop.auditor, "--all", "--agent", "shop.idle") == []
    assert re.search(
        rf"{good} +shop.analyst +alice .* SUCCEEDED .* 2\+1 +220", cli("runs", "-d", shop.alice.url).stdout
    )

    tree = cli("trace", good[-8:], "-d", shop.alice.url).stdout
    assert re.findall(r"── (\w+)", tree) == ["task", "model", "tool", "model", "result"]
    assert 'output: 1 row: [["30.50"]]' in tree
    for session, options in ((shop.auditor, ["--all"]), (shop.owner, [])):
        masked = cli("trace", good, "-d", session.url, *options).stdout
        assert "tool sales" in masked
        assert "secret" not in masked
    assert "the script has ended" in cli("trace", "-d", shop.bob.url).stdout

    for command, phrase in (
        (("trace", good), "add --all"),
        (("runs", "--all"), "Leave out --all"),
        (("runs", "--since", "3 months"), "Write an age"),
        (("runs", "--state", "faild"), '"failed"'),
        (("runs", "--agent", "analist"), 'Did you mean "analyst"'),
        (("runs", "--agent", "other.analyst"), 'Did you mean "shop.analyst"'),
        (("runs", "--agent", "shop.idle"), "no agent or team shop.idle is known"),
        (("ask", "shop.nobody", "q"), "does not exist"),
    ):
        refused = cli(*command, "-d", shop.bob.url)
        assert (refused.returncode, phrase in refused.stderr) == (1, True), refused.stderr
    shop.owner.do("SELECT drop_agent('shop.analyst')")
    assert listed(shop.alice, "--agent", "analyst") == [good]


def test_a_malformed_connection_string_does_not_print_its_password(cluster):
    for dsn in (f"{cluster.url()}&password=100%secret", f"host={cluster.folder} password=my secret"):
        for command in ("runs", "doctor"):
            refused = cli(command, "-d", dsn)
            assert "malformed" in refused.stdout + refused.stderr
            assert "secret" not in refused.stdout + refused.stderr


def test_follow_prints_each_change_of_your_own_runs(shop, model):
    with on_a_terminal("runs", "--follow", "-d", shop.alice.url) as (_, screen):
        screen.shows("Following")
        shop.bob.do("NOTIFY data_agent, 'not JSON'")
        model.will("For bob.", hold := Hold())
        shop.bob.run("shop.analyst")
        running = in_background(shop.alice.run, "shop.analyst")
        assert "bob" not in screen.shows("RUNNING")
        hold.released.set()
        assert "alice" in screen.shows("SUCCEEDED")
        running.result()


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ((), {"psycopg", "rich", "yaml"}),
        (("sandbox",), {"psycopg", "yaml"}),
        *(((command,), {"uv", "yaml"}) for command in ("ask", "runs", "key")),
        *(((command,), {"uv"}) for command in ("apply", "eval", "draft")),
    ],
)
def test_a_command_imports_only_what_it_needs(command, unwanted):
    helped = cli(*command, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in helped.stderr.splitlines()}
    assert (helped.returncode, "typer" in imported) == (0, True)
    assert not imported & {"sqlglot", "vl_convert", "rattler", *unwanted}
