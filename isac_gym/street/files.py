"""Open SUMO's files as streams, gzipped or not, and name the file and line of whatever is wrong with them."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.parsers import expat

from tqdm import tqdm

BLOCK_BYTES = 2**22
Attributes = dict[str, str]


def kind_of(path: str) -> str:
    """The suffix that says what a file holds: "csv" for "fcd.csv.gz"."""
    return path.lower().removesuffix(".gz").rpartition(".")[2]


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """A binary stream, with a progress bar if reading takes over a second."""
    try:
        bar = {"desc": Path(path).name, "delay": 1, "leave": False, "disable": None}
        with open(path, "rb") as raw, tqdm.wrapattr(raw, "read", Path(path).stat().st_size, **bar) as counted:
            yield gzip.GzipFile(fileobj=counted) if path.lower().endswith(".gz") else counted
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def parse_xml(path: str, start: Callable[[str, Attributes], None]) -> Iterator[None]:
    """Call `start` for each element, and yield after each block, so that the caller can take stock or stop."""
    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with opened(path) as file:
        try:
            while block := file.read(BLOCK_BYTES):
                parser.Parse(block)
                yield
            parser.Parse(b"", True)
        except (expat.ExpatError, EOFError) as error:
            why = str(error).partition(": line")[0]
            raise ValueError(f"{path}, line {parser.CurrentLineNumber}: cut off or malformed ({why})") from None
        except KeyError as error:
            raise ValueError(f"{path}, line {parser.CurrentLineNumber}: the attribute {error} is missing") from None
        except ValueError as error:
            raise ValueError(f"{path}, line {parser.CurrentLineNumber}: {error}") from None
    yield


def elements(path: str, *names: str) -> Iterator[tuple[str, Attributes]]:
    found: list[tuple[str, Attributes]] = []
    for _ in parse_xml(path, lambda name, attributes: found.append((name, attributes)) if name in names else None):
        yield from found
        found.clear()
