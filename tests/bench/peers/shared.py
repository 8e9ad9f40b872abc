"""What the peers have in common."""

import openai

POOL_SIZE = 10


def http_client():
    """The openai package advises aiohttp for concurrency."""
    return openai.DefaultAioHttpClient()


def model_client(model_url):
    return openai.AsyncOpenAI(base_url=model_url, api_key="unused", max_retries=0, http_client=http_client())


def sql_tool(pool):
    async def sales(sql: str) -> str:
        """Runs one PostgreSQL SELECT and returns its rows."""
        async with pool.connection() as connection:
            return str(await (await connection.execute(sql)).fetchall())

    return sales
