"""insugen beside the same work in other libraries, as whole processes on the same cores."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import inputs
from common import arguments, print_table
from measure import measure

from insugen.parallel import core_count

HERE = Path(__file__).parent
COMMANDS = {
    "augment": ["augment", "--recipe", "paper"],
    "sweep": ["rotation-sweep", "--canvas", "keep"],
    "pairs": ["build-pairs"],
    "convert": ["convert", "--format", "coco"],
}
# As on Windows and macOS.
WITH_THREADS = (
    "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'; from insugen import cli, parallel; "
    "parallel.forks = lambda: False; cli.main()"
)


def contenders(work, source, scratch, python):
    """By name, insugen's first: the others take their split from its run."""
    ours, theirs, cores = scratch / "ours", scratch / "theirs", core_count()
    if work == "stream":
        stream = partial(measure, sys.executable, HERE / "streams.py")
        return {k: partial(stream, k, source, scratch / "count", cores) for k in ("insugen", "in-memory")}

    def own(*start, cache=None):
        command = *start, *COMMANDS[work], source, "-o", ours
        return partial(measure, sys.executable, *command, clear=ours, cache=cache)

    def peer(name, workers):
        script = HERE / "peers.py", name, source, ours / "manifest.jsonl", theirs, workers
        return partial(measure, sys.executable, *script, clear=theirs)

    def warm():
        measure(sys.executable, "-m", "insugen", "outline", source, "-o", theirs, "--resplit", **warming)
        return own("-m", "insugen", cache=warming["cache"])()

    warming = {"clear": theirs, "cache": scratch / "cache"}
    if work == "convert":
        convert = partial(measure, python, HERE / "converters.py", clear=theirs)
        others = {name: partial(convert, name, source, theirs) for name in ("datumaro", "supervision")}
    else:
        others = {"pool": peer(work, cores), "loop": peer(work, 1)}
    floor = peer("check" if work == "convert" else "floor", cores)
    again = {"warm": warm, "threads": own("-c", WITH_THREADS)}
    return {"insugen": own("-m", "insugen"), **others, "floor": floor, **again}


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("work", choices=[*COMMANDS, "stream"], nargs="+")
    parser.add_argument("--photos", type=int, nargs="+", default=[400])
    parser.add_argument("--frames", choices=inputs.FRAMES, default="cplid")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--without", nargs="+", default=[], help="contenders to leave out, such as loop")
    parser.add_argument("--python", default=sys.executable, help="one that has supervision and Datumaro")
    given = parser.parse_args()
    pairs, rows = inputs.originals(given.data, given.frames), []
    for count in given.photos:
        for work in given.work:
            with tempfile.TemporaryDirectory() as scratch:
                source = inputs.repeated(pairs, count, Path(scratch, "source"))
                source = inputs.in_voc_layout(source) if work == "convert" else source
                runners = contenders(work, source, Path(scratch), given.python)
                runners = {name: run for name, run in runners.items() if name not in given.without}
                # Interleaved, so that a slow spell of the machine does not fall on one side only.
                runs = [[run() for run in runners.values()] for _ in range(given.rounds)]
            best = dict(zip(runners, map(min, zip(*runs, strict=True)), strict=True))
            own = best.pop("insugen")
            ratios = ", ".join(f"{name} {cost.seconds / own.seconds:.2f}x" for name, cost in best.items())
            rows.append([work, f"{count:,} {given.frames}", own, ratios])
    print_table(["work", "photos", "insugen", "the others' time over insugen's"], *rows)


if __name__ == "__main__":
    main()
