"""A Pydantic AI agent in a DBOS workflow, with each model call and the tool as a step."""

from contextlib import asynccontextmanager

import pydantic_ai
import work
from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from .shared import model_client, sql_tool

pydantic_ai.BANNER_ENABLED = False


@asynccontextmanager
async def start(url, model_url, pool, set_up):
    quiet = {"enable_otlp": False, "log_level": "ERROR"}
    DBOS(config={"name": "bench", "system_database_url": url, "run_migrations": set_up} | quiet)
    async with model_client(model_url) as client:
        agent = pydantic_ai.Agent(
            OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client)),
            name="analyst",
            instructions=work.INSTRUCTIONS,
            tools=[DBOS.step(name=work.TOOL)(sql_tool(pool))],
            capabilities=[DBOSDurability()],
        )

        @DBOS.workflow()
        async def ask(question):
            return DBOS.workflow_id, (await agent.run(question)).output

        async def stored(workflow_id):
            names = [step["function_name"] for step in await DBOS.list_workflow_steps_async(workflow_id)]
            _, answer = (await DBOS.get_workflow_status_async(workflow_id)).output
            return answer, sum(name.endswith("model.request") for name in names), names.count(work.TOOL)

        DBOS.launch()
        yield ask, stored
        DBOS.destroy()
