"""Times a run over schemas of several sizes, for docs/sql-tool.md. The argument is a PostgreSQL bin folder, if any."""

import re
import sys
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parents[1]))

from report import ms, table, timed

from data_agent.sandbox import programs
from support import clusters, decoys
from support.clusters import ANALYST, TOTAL
from support.database import results
from support.model_server import ModelServer, answers_with

QUESTION = "What is the total amount of the orders of each seller in the last month, by customer and city?"


def measure(folder, count):
    with ModelServer() as model, clusters.private_shop(folder, model, fsync="off", autovacuum="off") as db:
        model.otherwise = answers_with(TOTAL)
        session = db.postgres
        tables = ["shop.*", *decoys.create(session, count)]
        session.create("agent", "wide", ANALYST | {"tool_resources": {"sales": {"tables": tables}}})
        session.do("VACUUM ANALYZE")
        session = db.connect()
        session.run("shop.analyst", QUESTION)  # Imports the runtime.

        def megabytes():
            return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{session.pid}/status").read_text())[1]) / 1024

        def run(change=None):
            if change:
                db.postgres.do(change)
            seconds, response = timed(session.run, "wide", QUESTION)
            assert results(response)[0]["result_set"]["data"] == [["430.50"]]
            assert "TABLE shop.orders" in model.system
            return seconds

        before = megabytes()
        cold = run()
        warm = median(run() for _ in range(21))
        unrelated = median(run("CREATE TEMP TABLE passing (); DROP TABLE passing") for _ in range(5))
        memory = f"{megabytes() - before:.0f} MB"
        return f"{count + 1:,}", ms(cold), ms(warm), ms(unrelated), memory, f"{len(model.bodies[-2]):,}"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else programs.postgres()
    header = ["Tables", "First run", "Later runs", "After unrelated DDL", "Backend memory", "First request, bytes"]
    table("A whole run, with a model that answers at once", header, (measure(folder, n) for n in (10, 2000, 20_000)))
