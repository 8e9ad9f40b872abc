"""What `install` and `doctor` ask of a backend. None of it leaves any history."""

from .. import jsontext
from ..backend.caller import Caller
from ..entry import entry
from ..journal import connection
from ..journal.connection import Session
from ..tools.sql import parsing, results


@entry()
def smoke_test(caller: Caller) -> str:
    """Parses, runs a timed query and writes nothing through the journal. Returns the journal's address."""
    caller.require_admin("test the installation")
    with caller.reading(seconds=10):
        results.read(parsing.parse("SELECT 1;").text.decode(), 1)
    return jsontext.dumps(connection.use(caller, _journal_address))


async def _journal_address(session: Session, caller: Caller) -> str:
    await session.value("SELECT data_agent_internal.write_history('[]', '[]', '[]', '[]', '[]')")
    return session.host
