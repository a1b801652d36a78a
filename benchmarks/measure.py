"""Run a command, and give its wall time and the peak memory of all its processes."""

import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    megabytes: int

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:,} MB"


def measure(*command, clear=None, output=None, cache=None):
    """Memory is proportional set size, so pages that forked workers share count once.

    insugen starts with an empty cache, unless `cache` names the folder of one.
    """
    if clear:
        shutil.rmtree(clear, ignore_errors=True)
    os.sync()  # or this run would pay for writing the last one's files
    with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"INSUGEN_CACHE": str(cache or empty)}
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        with ThreadPoolExecutor(1) as waiting:
            ending = waiting.submit(lambda: (os.waitpid(process.pid, 0)[1], time.perf_counter()))
            while not wait([ending], 0.3).done:
                with suppress(psutil.Error):
                    peak = max(
                        peak, sum(p.memory_full_info().pss for p in [process, *process.children(True)])
                    )
        code, end = ending.result()
        seconds = end - start
        log.seek(0)
        if code:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{log.read()[-2000:]}")
        if output:
            output.write_text(log.read())
    return Cost(seconds, round(peak / 1e6))
