"""Answers from a semantic model, by reading the question as a request for metrics."""

from ..jsontext import Json
from ..semantic.tool import SemanticTool
from .english.reader import Reader
from .queries import QueryAnswerer


class MetricsAnswerer(QueryAnswerer):
    def __init__(self, tool: SemanticTool) -> None:
        super().__init__(tool)
        self._tool = tool
        self.is_exact = not tool.model.instructions  # They may say which rows count, and it cannot read them.
        self._reader: Reader | None = None

    def propose(self, questions: list[str]) -> Json | None:
        self._reader = Reader(self._tool)
        return self._reader.arguments(questions)

    def suggestions(self) -> list[str]:
        verified = super().suggestions()
        if not (reader := self._reader):
            return verified
        first = 0 if reader.subjects() else 3
        return list(dict.fromkeys([*reader.rephrasings(), *verified[:first], *reader.examples(), *verified[first:]]))
