"""The errors that callers may want to catch."""


class TooLarge(ValueError):
    """The work asked for passes a stated limit. The message gives the size."""


class SmtLibError(ValueError):
    """Text that is not the QF_NRA we read."""

    def __init__(self, line: int, complaint: str) -> None:
        super().__init__(f"line {line}: {complaint}")
        self.line = line
