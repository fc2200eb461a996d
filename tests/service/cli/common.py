"""The game and the output parsers that the command-line tests share."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

# The row player's equilibrium is (3/7, 4/7), the column player's (2/7, 5/7), the value 1/7.
TABLE = ",Left,Right\nTop,3,-1\nBottom,-2,1\n"
GAME = {"kind": "matrix", "payoffs": [[3, -1], [-2, 1]]}


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def text(self):
        """Standard output, without bars or alignment."""
        assert self.code == 0, self.err
        return " ".join(self.out.replace("█", "").split())


def read_csv_rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))
