"""Three agents that people wrote for Snowflake load unedited, and run, against matching objects."""

import json

import pytest

from support import cortex_tables
from support.database import cli, items, results
from support.model_server import Say

DOCUMENTS = """
CREATE SCHEMA IF NOT EXISTS {schema};
CREATE TABLE {schema}.documents AS SELECT 1 AS conversation_id, 7 AS incident_id, 'The filler valve leaked.' AS body;
ALTER TABLE {schema}.documents ADD PRIMARY KEY (conversation_id);
SELECT create_search_service('{schema}.{service}', '{{table: documents, text_columns: [body]}}');
"""
BOTTLING = """
CREATE TABLE si_bottling_company.machines AS SELECT 1 AS id;
SELECT create_semantic_model('si_bottling_company.factory_data_model',
  'tables: [{name: machines, base_table: {schema: si_bottling_company, table: machines}, dimensions: [{name: id}]}]');
CREATE PROCEDURE si_bottling_company.detect_anomalies(machine_id varchar, start_date varchar, end_date varchar)
LANGUAGE sql AS '';
CREATE PROCEDURE public.send_mail(recipient varchar, subject varchar, text varchar) LANGUAGE sql AS '';
"""
MEMORY = """
CREATE PROCEDURE raw.store_user_memory(fact_key text, fact_value text, category text) LANGUAGE sql AS '';
CREATE PROCEDURE raw.retrieve_user_memories(query text, max_results int DEFAULT 5) LANGUAGE sql AS '';
"""
AGENTS = {
    "sales.json": {
        "database": "SALES_INTELLIGENCE",
        "search": ("data", "sales_conversation_search", "sales_conversation_search"),
        "semantic": ("sales_metrics", "data.sales_metrics_model", cortex_tables.sales_metrics),
        "query": ("cortex_analyst_sales_metrics", "SELECT count(*) FROM __sales_metrics", "3"),
    },
    "bottling.json": {
        "database": "AI_DEVELOPMENT",
        "search": ("si_bottling_company", "maintenance_reports", "Maintenance-Reports"),
        "more": BOTTLING,
        "query": ("Factory-Data", "SELECT count(*) FROM machines", "1"),
    },
    "nyc_restaurants.yaml": {
        "database": "RESTAURANT_INTELLIGENCE",
        "search": ("raw", "nyc_health_docs_search", "nyc_health_docs_search"),
        "semantic": ("nyc_inspections", "marts.nyc_restaurant_inspections", cortex_tables.nyc_inspections),
        "more": MEMORY,
        "query": ("nyc_inspection_analyst", "SELECT count(*) FROM restaurants", "40"),
    },
}


@pytest.mark.parametrize("file", AGENTS)
def test_it_loads_unedited_and_uses_sql_and_search_in_one_run(db, model, data, file):
    agent, session = AGENTS[file], db.postgres

    def apply(path, name, *more):
        applied = cli(
            "apply", data / "cortex" / path, "--name", name, "--map-database", agent["database"], "-d", db.url, *more
        )
        assert applied.returncode == 0, applied.stderr

    schema, service, search_tool = agent["search"]
    session.do(DOCUMENTS.format(schema=schema, service=service) + agent.get("more", ""))
    for name in ("claude-4-sonnet", "claude-sonnet-4-6"):
        session.create("model", name, {"provider": "anthropic", "base_url": model.url})
    if "semantic" in agent:
        published, name, make_tables = agent["semantic"]
        make_tables(session, data)
        apply(f"semantic_models/{published}.yaml", name, "--dialect", "snowflake")
    apply(f"agents/{file}", "imported")

    sql_tool, sql, count = agent["query"]
    model.will(Say(calls=[(sql_tool, {"sql": sql}), (search_tool, {"query": "leaking valve"})]), "done")
    response = session.run("imported")
    assert [each["status"] for each in items(response, "tool_result")] == ["success"] * 2, json.dumps(results(response))
    table, found = results(response)
    assert (table["result_set"]["data"], found["search_results"][0]["text"]) == ([[count]], "The filler valve leaked.")
