"""The finished runs of a sweep, a line of JSON each, from which it resumes."""

import base64
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from hsiforge.core import storage
from hsiforge.studies.runs import Outcome, Run


class Journal:
    """Outcomes under keys that stand for all that they depend on."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "runs.jsonl"

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path.with_name(".runs.lock"), timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise FileExistsError(f"another sweep is writing to {self.path.parent}") from None
        try:
            yield
        finally:
            lock.release()

    def read(self) -> dict[str, Outcome]:
        """Without any line that was cut short or damaged; its run is made again."""
        found = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, TypeError, LookupError, zlib.error):
                entry = json.loads(line)
                if (maps := entry["maps"]) is not None:
                    values = zlib.decompress(base64.b64decode(maps["values"]))
                    maps = np.frombuffer(values, np.uint8).reshape(maps["shape"])
                found[entry["key"]] = Run(**entry["run"]), maps
        return found

    def rewrite(self, outcomes: Mapping[str, Outcome]) -> None:
        with storage.replacing(self.path) as partial:
            partial.write_text("".join(_line(*each) for each in outcomes.items()), "ascii")

    def add(self, key: str, outcome: Outcome) -> None:
        with self.path.open("a", encoding="ascii") as file:
            file.write(_line(key, outcome))


def _line(key: str, outcome: Outcome) -> str:
    run, maps = outcome
    packed = None
    if maps is not None:
        values = base64.b64encode(zlib.compress(maps.tobytes())).decode()
        packed = {"shape": maps.shape, "values": values}
    return json.dumps({"key": key, "run": run._asdict(), "maps": packed}) + "\n"
