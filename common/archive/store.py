"""What an archive needs of the place that holds it."""

from collections.abc import Iterator, Mapping, Set
from typing import Protocol


class Store(Protocol):
    """A call raises OSError if the store cannot be reached, and trying again may help."""

    def read_spec(self) -> bytes | None: ...

    def write_spec(self, spec: bytes) -> None: ...

    def write(self, records: Mapping[str, bytes]) -> None:
        """By episode id. Each appears whole or not at all, and once however often it is retried."""

    def remove(self, part: str, records: Mapping[str, bytes], ids: Set[str]) -> None:
        """Takes these episodes out of a part, whose `records` are given by episode id."""

    def parts(self) -> list[str]:
        """Names that divide the records between them."""

    def read(self, part: str) -> Iterator[bytes | ValueError]:
        """A damaged record is yielded as its error, which is raised if nothing can follow it."""

    def show(self, part: str) -> str:
        """Where a part is, for a message."""
