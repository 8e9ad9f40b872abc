"""The error that the command line reports without a traceback."""


class Problem(Exception):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.remedy = remedy
