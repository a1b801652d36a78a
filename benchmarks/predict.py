"""What `insugen predict` costs: its start, its rate on CPLID photos and on drone frames, and its memory.

The rate is for two cores, from the CPU time that further photos add, so other work on the machine hardly
changes it. The rate by the clock stands beside it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from common import arguments, print_table

RUN = (
    "import sys; from insugen.cli import main; main(standalone_mode=False); assert 'torch' not in sys.modules"
)


def cost(model, photos, count):
    """Seconds of CPU and of the clock, and the peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "photos")).mkdir()
        for number, photo in zip(range(count), cycle(photos)):
            shutil.copy(photo, source / f"{number}.jpg")
        start = time.monotonic()
        command = [
            sys.executable,
            "-c",
            RUN,
            "predict",
            model,
            source,
            "-o",
            Path(folder, "out"),
            "--jobs",
            "2",
        ]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("predict failed, or imported torch.")
        return usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 1024


def main():
    parser = arguments(__doc__, halves=False)
    parser.add_argument("model")
    given, rows = parser.parse_args(), []
    for name, folder, count in (("CPLID, 1152x864", "cplid-camera", 241), ("drone, 4000x2250", "glass", 37)):
        photos = sorted(path for path in (given.data / folder).rglob("*") if path.suffix.lower() == ".jpg")
        one, many = cost(given.model, photos, 1), cost(given.model, photos, count)
        rates = 2 * (count - 1) / (many[0] - one[0]), (count - 1) / (many[1] - one[1])
        rows.append([name, f"{one[0]:.2f}", *(f"{rate:.1f}" for rate in rates), round(many[2])])
    print_table(["photos", "CPU seconds for one", "a second, by CPU time", "by the clock", "peak MB"], *rows)


if __name__ == "__main__":
    main()
