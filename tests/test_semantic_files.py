"""draft, and apply --dialect."""

import yaml

from support.database import answer, cli, results
from support.semantic import analyst, compiled, table

SCHEMA = """
CREATE SCHEMA "Sales";
CREATE TYPE "Sales".size AS ENUM ('no', '010');
CREATE TABLE "Sales"."Customer" ("CustomerId" int PRIMARY KEY, "Name" text, "user" text, "User" text, photo bytea);
CREATE TABLE "Sales"."order" (
  id int PRIMARY KEY, "CustomerId" int REFERENCES "Sales"."Customer", "OrderDate" date, updated_at timestamptz,
  "Unit Price" numeric, size "Sales".size, "2nd" json) PARTITION BY HASH (id);
CREATE TABLE "Sales".part PARTITION OF "Sales"."order" FOR VALUES WITH (MODULUS 1, REMAINDER 0);
COMMENT ON COLUMN "Sales"."order"."Unit Price" IS E'In euros: \\x1b[31m net.';
INSERT INTO "Sales"."Customer" VALUES (1, 'Ann');
INSERT INTO "Sales"."order" VALUES (1, 1, '2023-01-01', now(), 2.5), (2, 1, '2024-01-01', now(), 4);
GRANT USAGE ON SCHEMA "Sales" TO alice;
GRANT SELECT (id, size) ON "Sales"."order" TO alice;
"""


def test_a_draft_loads_and_answers(db, tmp_path):
    db.postgres.do(SCHEMA)
    drafted = cli("draft", '"Sales"', "-d", db.url)
    assert "\x1b" not in drafted.stdout
    spec = yaml.safe_load(drafted.stdout)
    assert [each["name"] for each in spec["tables"]] == ["customer", "order"]
    assert spec["tables"][1]["facts"] == [
        {"name": "unit_price", "expr": '"Unit Price"', "description": "In euros: \x1b[31m net."}
    ]
    (tmp_path / "model.yaml").write_text(drafted.stdout)
    applied = cli("apply", tmp_path / "model.yaml", "-d", db.url)
    assert applied.returncode == 0, applied.stderr
    analyst(db.postgres, semantic_model=spec["name"])
    response = db.postgres.run("analyst", "total unit price and number of orders by customer in 2023")
    assert [each["result_set"]["data"] for each in results(response)] == [[["1", "Ann", "2.5", "1"]]], answer(response)

    narrow = cli("draft", '"Sales"', "-d", db.cluster.url(db.name, "alice")).stdout
    assert "size" in narrow and "customer" not in narrow.lower()
    missing = cli("draft", "sales", "-d", db.url)
    assert missing.returncode == 1 and "schema sales does not exist" in missing.stderr


def test_a_draft_leaves_out_views_and_secrets_and_finds_the_keys_of_partitions(db):
    db.postgres.do("""
        CREATE SCHEMA s; CREATE SCHEMA v; SET search_path = s;
        CREATE TABLE staff (id int PRIMARY KEY, password text, "apiKey" text, reset_token uuid, pin int, tokens int,
                            password_changed date, sid int, active int, paid int);
        CREATE TABLE store (id int PRIMARY KEY);
        CREATE TABLE pay (n int, staff_id int, owner_id int, rare_id int) PARTITION BY LIST (n);
        CREATE TABLE pay1 PARTITION OF pay (FOREIGN KEY (staff_id) REFERENCES staff,
          FOREIGN KEY (owner_id) REFERENCES staff, FOREIGN KEY (rare_id) REFERENCES store) FOR VALUES IN (1);
        CREATE TABLE pay2 PARTITION OF pay (FOREIGN KEY (staff_id) REFERENCES staff,
          FOREIGN KEY (owner_id) REFERENCES staff) FOR VALUES IN (2);
        CREATE TABLE pay3 PARTITION OF pay (FOREIGN KEY (owner_id) REFERENCES store) FOR VALUES IN (3);
        CREATE VIEW listed AS SELECT 1 AS n; CREATE MATERIALIZED VIEW kept AS SELECT 1 AS n;
        CREATE VIEW v.listed AS SELECT 1 AS n""")
    drafted = cli("draft", "s", "-d", db.url)
    spec = yaml.safe_load(drafted.stdout)
    _, staff, _ = spec["tables"]
    assert [[each["name"] for each in staff[kind]] for kind in ("dimensions", "time_dimensions", "facts")] == [
        ["id", "sid", "active"],
        ["password_changed"],
        ["tokens", "paid"],
    ]
    assert [each["name"] for each in spec["relationships"]] == ["pay_staff_id"]
    for note in ("--views: kept, listed.", 'staff.password, staff."apiKey", staff.reset_token, staff.pin.', ": store."):
        assert note in drafted.stderr
    assert len(yaml.safe_load(cli("draft", "s", "--views", "-d", db.url).stdout)["tables"]) == 5
    assert "Pass --views" in cli("draft", "v", "-d", db.url).stderr


def test_snowflake_sql_keeps_its_meaning(db, tmp_path):
    db.postgres.do("CREATE TABLE t AS SELECT * FROM (VALUES (1, 2, date '2024-01-31'), (2, 2, NULL)) AS v (a, b, d)")
    metrics = [
        'ratio = ROUND(SUM("A") / SUM(b), 2)',
        "late = COUNT_IF(DATEADD(month, 1, d) = '2024-02-29')",
        "mid = MEDIAN(a)",
    ]
    sql = "SELECT SUM(a) AS b, MAX(b) AS top, top * 2 AS twice, SUM(b) AS own FROM __t HAVING twice > 1"
    spec = {
        "tables": [table("t", facts=["a", "b"], metrics=metrics)],
        "verified_queries": [{"question": "q", "sql": sql}],
    }
    path = tmp_path / "model.yaml"
    path.write_text(yaml.safe_dump(spec))
    applied = cli("apply", path, "--name", "sales", "--dialect", "snowflake", "-d", db.url)
    assert applied.returncode == 0, applied.stderr
    analyst(db.postgres, semantic_model="sales")
    assert compiled(db.postgres, metrics=["ratio", "late", "mid"]) == [["0.75", "1", "1.5"]]
    assert results(db.postgres.run("analyst", "q"))[0]["result_set"]["data"] == [["3", "2", "4", "4"]]

    path.write_text(yaml.safe_dump({"tables": [table("t", facts=["x = NO_SUCH(a)", "y = a +"])]}))
    refused = cli("apply", path, "--name", "other", "--dialect", "snowflake", "-d", db.url)
    assert refused.returncode == 1
    assert "tables[0].facts[0].expr: no translation is known for NO_SUCH" in refused.stderr
    assert "Traceback" not in refused.stderr
