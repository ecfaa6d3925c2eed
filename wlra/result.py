"""The result that users hold."""

from pathlib import Path

from wlra.model.record import Record


class Result(Record):
    @classmethod
    def of(cls, record: Record) -> "Result":
        return cls(**vars(record))

    def save(self, directory: str | Path, force: bool = False) -> None:
        """Write the files of `wlra solve --out`, which `wlra.load` reads back."""
        from wlra.files.results import save_result

        save_result(self, Path(directory), force=force)
