"""The three main commands beside the same work in Albumentations or OpenCV, as whole processes."""

import sys
import tempfile
from pathlib import Path

from common import arguments, print_table
from measure import measure

from insugen.parallel import core_count

WORK = {
    "augment": ["augment", "--recipe", "paper"],
    "sweep": ["rotation-sweep", "--canvas", "keep"],
    "pairs": ["build-pairs"],
}


def repeated(photos, count, folder):
    """`count` LabelImg photos. A trailing byte or two makes each file its own, and changes no pixel."""
    folder.mkdir()
    for number in range(count):
        photo = photos[number % len(photos)]
        (folder / f"{number:05}.jpg").write_bytes(photo.read_bytes() + str(number).encode())
        (folder / f"{number:05}.xml").write_bytes(photo.with_suffix(".xml").read_bytes())
    return folder


def compare(work, source, scratch, rounds):
    ours, theirs = scratch / "ours", scratch / "theirs"

    def peer(name, workers):
        script = Path(__file__).with_name("peers.py")
        return measure(
            sys.executable, script, name, source, ours / "manifest.jsonl", theirs, workers, clear=theirs
        )

    # Interleaved, so that a slow spell of the machine does not fall on one side only.
    runs = [
        (
            measure(sys.executable, "-m", "insugen", *WORK[work], source, "-o", ours, clear=ours),
            peer(work, 1),
            peer(work, core_count()),
            peer("floor", core_count()),
        )
        for _ in range(rounds)
    ]
    own, *others = (min(costs) for costs in zip(*runs, strict=True))
    return [
        f"{own.seconds:.1f} s",
        f"{own.megabytes} MB",
        *(f"{c.seconds / own.seconds:.2f}x" for c in others),
    ]


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("--photos", type=int, nargs="+", default=[400])
    parser.add_argument("--work", choices=WORK, nargs="+", default=list(WORK))
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    photos, rows = sorted((given.data / "cplid-camera").glob("*.jpg")), []
    for count in given.photos:
        with tempfile.TemporaryDirectory() as scratch:
            source = repeated(photos, count, Path(scratch, "source"))
            for work in given.work:
                rows.append(
                    [f"`{' '.join(WORK[work])}`", count, *compare(work, source, Path(scratch), given.rounds)]
                )
    print_table(["command", "photos", "time", "memory", "vs loop", "vs pool", "vs floor"], *rows)


if __name__ == "__main__":
    main()
