"""The OpenAI Agents SDK over Chat Completions. Without a session it stores nothing."""

from contextlib import asynccontextmanager

import work
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

from .shared import model_client, sql_tool

set_tracing_disabled(True)


@asynccontextmanager
async def start(url, model_url, pool, set_up):
    async with model_client(model_url) as client:
        model = OpenAIChatCompletionsModel("scripted", client)
        agent = Agent("analyst", instructions=work.INSTRUCTIONS, model=model, tools=[function_tool(sql_tool(pool))])

        async def ask(question):
            return None, (await Runner.run(agent, question)).final_output

        yield ask, None
