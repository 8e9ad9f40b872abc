"""Answers from a search tool, by quoting the passages that hold most of the question."""

import re

from ..backend import spi
from ..errors import AgentError, Code, excerpt
from ..jsontext import Json
from ..outputs.typed import Output, Passages
from ..search import citations
from ..search.service import QUERY_BYTES
from ..search.tool import SearchTool
from . import asked_words
from .answerer import Answerer
from .asked_words import Word
from .english.words import phrase

MOST_QUOTED = 3
_TABLE = "SELECT relname::text FROM pg_class WHERE oid = $1::oid"
# Words that ask for a search, and are no part of what is sought.
_REQUEST = re.compile(r"(please |(can|could) you )*((find|show|give|get|tell) (me|us)|(search|look) for) ", re.I)
_ABOUT = re.compile(
    r"((are|is) there |do (we|you) have |find |show |list )?((an?|any|some|the|all|which|what) )?"
    r"(?P<noun>\w+) ((is|are) )?(about|mentions?|mentioning) ",
    re.I,
)
_ANY_TEXT = {"anything", "something", "document", "passage", "text", "information"}


class PassageAnswerer(Answerer):
    is_last_resort = True

    def __init__(self, tool: SearchTool) -> None:
        self._tool = tool

    def propose(self, questions: list[str]) -> Json | None:
        question = questions[-1].strip()
        if not question or len(question.encode()) > QUERY_BYTES:
            return None
        if request := _REQUEST.match(question):
            question = question[request.end() :]
        if (about := _ABOUT.match(question)) and self._names_every_row(about["noun"]):
            question = question[about.end() :]
        return {"query": question}

    def _names_every_row(self, noun: str) -> bool:
        """In a table of films, "films about sharks" asks only for sharks."""
        table = spi.value(_TABLE, self._tool.service().source.relation)
        return bool(set(phrase(noun)) & {*_ANY_TEXT, *phrase(table)})

    def narrate(self, arguments: Json, output: Output) -> str | None:
        """Quotes the passages that hold most of the question. The best match alone may share just one word with it."""
        service = self._tool.service()
        asked = asked_words.read(arguments["query"], service.terms)
        passages = output.found if isinstance(output, Passages) else []
        relevant = []
        closest: list[Word] = []
        for each, terms in zip(passages, service.terms([f"{p.doc_title} {p.text}" for p in passages]), strict=True):
            shared = [word for word in asked if word.is_in(terms)]
            closest = max(closest, shared, key=len)
            # Letters count too, because short words say little, and some languages list no stop words.
            if 2 * len(shared) > len(asked) and 2 * _letters(shared) > _letters(asked):
                relevant.append((len(shared), each))
        if closest and not relevant:
            raise self._partly_found(asked, closest)
        most = max((count for count, _ in relevant), default=0)
        return "\n\n".join([citations.quoted(each) for count, each in relevant if count == most][:MOST_QUOTED]) or None

    def _partly_found(self, asked: list[Word], found: list[Word]) -> AgentError:
        spelt = list(asked_words.spelt(asked, set(found)))
        has, lacks = (
            excerpt(", ".join(f'"{text}"' for text, is_found in spelt if is_found == wanted), 100)
            for wanted in (True, False)
        )
        message = f"Nothing relevant was found by {self._tool.name} for the question as a whole"
        if has and lacks:
            message += f": the closest passage has {has} but not {lacks}. To see it, leave out what it lacks"
        return AgentError(Code.INVALID, f"{message}.")


def _letters(words: list[Word]) -> int:
    return sum(word.letters for word in words)
