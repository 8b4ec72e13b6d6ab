"""Episodes in a Cloud Bigtable table.

    spec                the archive's spec
    episode/ID          the episode's compressed record, or the number of its pieces
    piece/ID/NNNNNNNN   a long record, a piece to a row

An id is a hash, so writes spread over all tablets. An episode's own row is written after its
pieces, and a reader starts from that row, so it never meets half an episode.
"""

import contextlib
import datetime
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from common.base import extras, uris
from common.base.errors import Unavailable, UsageError

# Google advises at most 10 MB a cell and 100 MB a row. A request may have 100,000 mutations.
INLINE_BYTES, PIECE_BYTES = 1 << 16, 1 << 20
REQUEST_BYTES, REQUEST_ROWS = 16 << 20, 1000
_FAMILY, _SPEC = "chorus", b"spec"
_DATA, _PIECES = b"data", b"pieces"
_DIGITS = "0123456789abcdef"
_CALL_SECONDS, _RETRY_SECONDS = 60.0, 5.0

Cell = tuple[bytes, bytes, bytes]  # Its row's key, its column and its value.


class Bigtable:
    """Its client starts threads, so make it only in a process that will fork no more."""

    def __init__(self, uri: str) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)  # Of its own support for Python.
                from google.cloud import bigtable
        except ImportError:
            raise extras.missing(uri, "bigtable") from None
        names = uris.BIGTABLE.fullmatch(uri)
        assert names is not None
        self._uri = uri
        with self._errors():
            client = bigtable.Client(project=names[1], admin=True)
            self._table = client.instance(names[2]).table(names[3])

    def read_spec(self) -> bytes | None:
        from google.api_core import exceptions

        with self._errors(), contextlib.suppress(exceptions.NotFound):
            return next((cells[_DATA] for _, cells in self._page(_SPEC, _SPEC + b"\0", 1)), None)
        return None

    def write_spec(self, spec: bytes) -> None:
        """Makes the table, or its column family, if need be."""
        from google.api_core import exceptions
        from google.cloud.bigtable.column_family import MaxVersionsGCRule

        with self._errors():
            if not self._table.exists():
                splits = [
                    f"{kind}/{digit}".encode() for kind in ("episode", "piece") for digit in "48c"
                ]
                with contextlib.suppress(exceptions.AlreadyExists):
                    self._table.create(splits, {_FAMILY: MaxVersionsGCRule(1)})
            if _FAMILY not in self._table.list_column_families():
                with contextlib.suppress(exceptions.AlreadyExists):
                    self._table.column_family(_FAMILY, MaxVersionsGCRule(1)).create()
            self._send([(_SPEC, _DATA, spec)])

    def write(self, records: Mapping[str, bytes]) -> None:
        pieces, heads = [], []
        for name, record in records.items():
            packed, key = zlib.compress(record, 1), f"episode/{name}".encode()
            if len(packed) <= INLINE_BYTES:
                heads.append((key, _DATA, packed))
                continue
            chunks = [packed[at : at + PIECE_BYTES] for at in range(0, len(packed), PIECE_BYTES)]
            pieces += [
                (_piece_key(name, number), _DATA, each) for number, each in enumerate(chunks)
            ]
            heads.append((key, _PIECES, b"%d" % len(chunks)))
        with self._errors():
            for request in [*_requests(pieces), *_requests(heads)]:
                self._send(request)

    def remove(self, part: str, records: Mapping[str, bytes], ids: Set[str]) -> None:
        """An episode's own row goes before its pieces."""
        for name in ids:
            pieces = self._scan(_piece_key(name, 0), f"piece/{name}0".encode(), PIECE_BYTES)
            for key in [f"episode/{name}".encode(), *(key for key, _ in pieces)]:
                row = self._table.direct_row(key)
                row.delete()
                with self._errors():
                    self._mutate([row])

    def parts(self) -> list[str]:
        return [f"episode/{first}{second}" for first in _DIGITS for second in _DIGITS]

    def read(self, part: str) -> Iterator[bytes | ValueError]:
        for key, cells in self._scan(part.encode(), part.encode() + b"\xff", INLINE_BYTES):
            name, packed = key.decode().removeprefix("episode/"), cells.get(_DATA)
            if packed is None:
                end = _piece_key(name, int(cells.get(_PIECES, 0)))
                rows = self._scan(_piece_key(name, 0), end, PIECE_BYTES)
                packed = b"".join(piece.get(_DATA, b"") for _, piece in rows)
            try:
                yield zlib.decompress(packed)
            except zlib.error:
                yield ValueError(f"episode/{name} lacks a piece, or fails its checksum")

    def show(self, part: str) -> str:
        return f"A row of {self._uri}"

    def _send(self, cells: Iterable[Cell]) -> None:
        rows = []
        for key, column, value in cells:
            rows.append(self._table.direct_row(key))
            rows[-1].set_cell(_FAMILY, column, value, datetime.datetime.now(datetime.UTC))
        self._mutate(rows)

    def _mutate(self, rows: list[Any]) -> None:
        """The client sends again just the rows that failed in a way that may pass."""
        from google.api_core import exceptions
        from google.cloud.bigtable.table import DEFAULT_RETRY

        retry = DEFAULT_RETRY.with_delay(0.1, 1.0).with_timeout(_RETRY_SECONDS)
        for status in self._table.mutate_rows(rows, retry, _CALL_SECONDS):
            if status is None:
                raise OSError("it does not answer")
            if status.code:
                raise exceptions.from_grpc_status(status.code, status.message)

    def _scan(self, start: bytes, end: bytes, row_bytes: int) -> Iterator[tuple[bytes, dict]]:
        """A page at a time, so that no stream stays open while its reader is held back."""
        limit = REQUEST_BYTES // row_bytes
        while start < end:
            with self._errors():
                page = self._page(start, end, limit)
            yield from page
            start = page[-1][0] + b"\0" if len(page) == limit else end

    def _page(self, start: bytes, end: bytes, limit: int) -> list[tuple[bytes, dict[bytes, bytes]]]:
        from google.cloud.bigtable import row_filters
        from google.cloud.bigtable.row_data import DEFAULT_RETRY_READ_ROWS

        retry = DEFAULT_RETRY_READ_ROWS.with_timeout(_CALL_SECONDS)
        newest = row_filters.RowFilterChain(
            [row_filters.FamilyNameRegexFilter(_FAMILY), row_filters.CellsColumnLimitFilter(1)]
        )
        # The archive retries, and says that it does.
        rows: Any = self._table.read_rows(
            start, end, limit, newest, retry=retry.with_predicate(lambda _: False)
        )
        return [
            (row.row_key, {column: cells[0].value for column, cells in row.cells[_FAMILY].items()})
            for row in rows
        ]

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        from google.api_core import exceptions as api
        from google.auth import exceptions as auth

        try:
            yield
        except (
            auth.DefaultCredentialsError,
            api.Forbidden,
            api.Unauthorized,
            api.NotFound,
        ) as error:
            # A new pod's credentials can take a minute to come.
            raise (UsageError if isinstance(error, api.NotFound) else Unavailable)(
                f"Cannot use {self._uri}: {str(error).rstrip('.')}. Check its name, and this "
                "machine's credentials."
            ) from None
        except (api.GoogleAPIError, auth.GoogleAuthError) as error:
            raise OSError(str(error).strip().rstrip(".")) from None


def _piece_key(name: str, number: int) -> bytes:
    return f"piece/{name}/{number:08}".encode()


def _requests(cells: Iterable[Cell]) -> Iterator[list[Cell]]:
    request: list[Cell] = []
    size = 0
    for cell in cells:
        if len(request) == REQUEST_ROWS or size + len(cell[2]) > REQUEST_BYTES:
            yield request
            request, size = [], 0
        request.append(cell)
        size += len(cell[2])
    if request:
        yield request
