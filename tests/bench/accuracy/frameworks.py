"""LlamaIndex's and LangChain's text-to-SQL, each with its own prompts and defaults.

A peer takes a database, a model and an HTTP client, and returns a function from a question to the last SQL that it
meant to run and its written answer.
"""

from functools import partial

import openai
import sqlalchemy

# LangChain's tutorial has its agent ask for five rows, which would lose every question with a longer answer.
MOST_ROWS = 1000
# The steps of its graph that make up our default budget of 20 model calls.
MOST_GRAPH_STEPS = 40


def llamaindex(engine, schema, model, http, writes_answers=True):
    from llama_index.core import MockEmbedding, SQLDatabase
    from llama_index.core.query_engine import NLSQLTableQueryEngine
    from llama_index.llms.openai_like import OpenAILike

    llm = OpenAILike(
        model=model.name,
        api_base=model.base_url,
        api_key=model.key,
        is_chat_model=True,
        context_window=model.context_window,
        timeout=model.seconds,
        http_client=http,
        # It throws away whatever follows this heading of its prompt.
        additional_kwargs={} if writes_answers else {"stop": ["SQLResult:"]},
        **model.options,
    )
    # It demands an embedding model, and uses none when it is given all the tables.
    query_engine = NLSQLTableQueryEngine(
        SQLDatabase(engine, schema), llm=llm, embed_model=MockEmbedding(embed_dim=1), synthesize_response=writes_answers
    )

    def ask(question):
        response = query_engine.query(question)
        return response.metadata["sql_query"], str(response)

    return ask


def langchain(engine, schema, model, http):
    from langchain.agents import create_agent
    from langchain_community.agent_toolkits import SQLDatabaseToolkit
    from langchain_community.agent_toolkits.sql.prompt import SQL_PREFIX
    from langchain_community.utilities import SQLDatabase
    from langchain_openai import ChatOpenAI
    from langgraph.errors import GraphRecursionError

    # In the body as they stand, because ChatOpenAI renames max_tokens to a field that Ollama ignores.
    llm = ChatOpenAI(
        model=model.name,
        base_url=model.base_url,
        api_key=model.key,
        timeout=model.seconds,
        http_client=http,
        extra_body=model.options,
    )
    tools = SQLDatabaseToolkit(db=SQLDatabase(engine), llm=llm).get_tools()
    agent = create_agent(llm, tools, system_prompt=SQL_PREFIX.format(dialect="postgresql", top_k=MOST_ROWS))

    def ask(question):
        try:
            state = agent.invoke({"messages": [("user", question)]}, {"recursion_limit": MOST_GRAPH_STEPS})
        except GraphRecursionError:
            return None, None
        messages = state["messages"]
        calls = {call["id"]: call["args"] for each in messages if each.type == "ai" for call in each.tool_calls}
        ran = [each for each in messages if each.name == "sql_db_query" and not each.text.startswith("Error")]
        return calls[ran[-1].tool_call_id]["query"] if ran else None, messages[-1].text

    return ask


PEERS = {
    "LlamaIndex": llamaindex,
    # The same queries for a third of the tokens, where only the accuracy is wanted.
    "LlamaIndex-SQL": partial(llamaindex, writes_answers=False),
    "LangChain": langchain,
}


def reader(url):
    return sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sqlalchemy.NullPool)


def counting_client(mark):
    """Adds each reply's usage to the mark."""

    def count(response):
        response.read()
        if response.is_success:
            usage = response.json()["usage"]
            mark.model_calls += 1
            mark.input_tokens += usage["prompt_tokens"]
            mark.output_tokens += usage["completion_tokens"]

    return openai.DefaultHttpxClient(event_hooks={"response": [count]})
