"""The share of a command's work that its parent process does while no worker runs."""

import json
import sys
import tempfile
from pathlib import Path

import inputs
from common import arguments, print_table
from measure import measure

COMMANDS = {
    "augment": ["--recipe", "paper"],
    "rotation-sweep": ["--step", "15"],  # fewer angles only raise the share
    "build-pairs": [],
    "outline": [],
    "convert": ["--format", "coco"],
}
# CPU seconds: the parent's outside its pools, the parent's in all, and everyone's.
PROBE = """
import json, os, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from insugen import cli, parallel
gathered, beside = parallel.gathered, 0
def timed(*given):
    global beside
    start = time.process_time()
    try:
        yield from gathered(*given)
    finally:
        beside += time.process_time() - start
parallel.gathered = timed
cli.main(standalone_mode=False)
print(json.dumps([time.process_time() - beside, time.process_time(), sum(os.times()[:4])]))
"""


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    given, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        source = inputs.repeated(inputs.originals(given.data, "cplid"), given.photos, Path(scratch, "source"))
        out, log = Path(scratch, "out"), Path(scratch, "log")
        for name in given.only:
            command = sys.executable, "-c", PROBE, name, source, "-o", out, *COMMANDS[name]
            cost = measure(*command, clear=out, output=log)
            alone, parent, total = json.loads(log.read_text().splitlines()[-1])
            rows.append([name, cost, f"{alone:.1f} s, {alone / total:.1%}", f"{parent / total:.1%}"])
    print_table([f"{given.photos:,} photos", "cost", "the parent alone", "the parent in all"], *rows)


if __name__ == "__main__":
    main()
