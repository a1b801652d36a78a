"""How time and memory grow: with ten times the photos, with 50,000 for `check`, and with 48 megapixels."""

import json
import sys
import tempfile
from pathlib import Path

import inputs
from common import arguments, print_table
from measure import measure

INSUGEN = [sys.executable, "-m", "insugen"]
CPLID = 678


def more_photos(data, scratch):
    rows, out, pairs = [], scratch / "out", inputs.originals(data, "cplid")
    for count in (CPLID, 10 * CPLID):
        source = inputs.repeated(pairs, count, scratch / str(count))
        cost = measure(*INSUGEN, "build-pairs", source, "-o", out, clear=out)
        report = (out / "report.html").stat().st_size
        rows.append([f"{count:,}", cost, f"{1000 * cost.seconds / count:.1f} ms", f"{report / 1e6:.1f} MB"])
    print_table(["build-pairs", "cost", "a photo", "report"], *rows)


def duplicates(data, scratch, count=50_000, planted=500):
    source = inputs.unlike(count, planted, scratch / "unlike")
    cost = measure(*INSUGEN, "check", source, "--json", output=scratch / "check.json")
    groups = {tuple(group) for group in json.loads((scratch / "check.json").read_text())["duplicates"]}
    true = {(f"{n:05}.jpg", f"{count - planted + n:05}.jpg") for n in range(planted)}
    found = f"{len(groups & true)} of {planted}"
    print_table(
        ["check", "cost", "copies found", "false groups"], [f"{count:,}", cost, found, len(groups - true)]
    )


def large_frames(data, scratch):
    source, out = inputs.repeated(inputs.originals(data, "48mp"), 8, scratch / "large"), scratch / "out"
    command = [*INSUGEN, "augment", source, "-o", out, "--recipe", "paper", "--jobs"]
    print_table(["--jobs, 48 MP", "cost"], *([jobs, measure(*command, jobs, clear=out)] for jobs in (2, 32)))


def main():
    parts = {part.__name__: part for part in (more_photos, duplicates, large_frames)}
    parser = arguments(__doc__, halves=False)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    given = parser.parse_args()
    for name in given.only:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](given.data, Path(scratch))


if __name__ == "__main__":
    main()
