"""The two ways in which input can be wrong."""


class UsageError(Exception):
    """The command, config or a rule pack is wrong. Commands print one line and exit with 2."""


class UnreadableSource(Exception):
    """A source file cannot be analysed. It gets DL001, and the run goes on."""

    def __init__(self, cause: str, line: int = 1, column: int = 1) -> None:
        super().__init__(cause, line, column)
        self.cause = cause
        self.line = line
        self.column = column
