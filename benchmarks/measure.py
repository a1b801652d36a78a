"""Run a command, and give its wall time and the peak memory of all its processes."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    megabytes: int

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:,} MB"


def measure(*command, clear=None, output=None):
    """Memory is proportional set size, so pages that forked workers share count once."""
    if clear:
        shutil.rmtree(clear, ignore_errors=True)
    os.sync()  # or this run would pay for writing the last one's files
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log)
        while True:
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                code = process.wait(0.05 if time.perf_counter() < start + 1 else 0.25)
                break
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in [process, *process.children(True)]))
        seconds = time.perf_counter() - start
        log.seek(0)
        if code:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{log.read()[-2000:]}")
        if output:
            output.write_text(log.read())
    return Cost(seconds, round(peak / 1e6))
