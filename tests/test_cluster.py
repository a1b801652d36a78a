"""--scheduler, against a real scheduler and worker processes on 127.0.0.1."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
from helpers import cli, contents, labelled, part_way, put, sweep

import insugen
from insugen.engine import cluster

distributed = pytest.importorskip("distributed")

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, folder, stack):
        self._folder, self._stack, file = folder, stack, folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self._client = stack.enter_context(distributed.Client(self.address, set_as_default=False))

    def _start(self, *arguments, under=()):
        command = [*under, *DASK, *map(str, arguments), *LOOPBACK]
        process = self._stack.enter_context(subprocess.Popen(command, cwd=self._folder))
        self._stack.callback(process.kill)
        return process

    @contextmanager
    def worker(self, *arguments, under=()):
        before = set(self._client.nthreads())
        process = self._start("worker", self.address, "--nthreads", 1, "--no-nanny", *arguments, under=under)
        wait_until(lambda: set(self._client.nthreads()) - before)
        [address] = set(self._client.nthreads()) - before
        yield process
        process.kill()
        wait_until(lambda: self.scheduler.poll() or address not in self._client.nthreads())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with ExitStack() as stack:
        running = Dask(tmp_path_factory.mktemp("dask"), stack)
        stack.enter_context(running.worker())
        yield running


def test_two_workers_give_the_bytes_of_a_local_run(dask, scenes, out, tmp_path):
    recipe = put(tmp_path / "r.yaml", "variants: {a: [rotate, RandomGamma, cutout]}")
    commands = [["augment", "--recipe", "paper"], ["augment", "--recipe", recipe], ["build-pairs"]]
    commands += [["convert", "--format", "dota"], ["outline"], ["rotation-sweep", "--step", 30]]
    with dask.worker():
        for number, command in enumerate(commands):
            local, remote = out / f"local{number}", out / f"remote{number}"
            assert cli(*command, scenes, "-o", local).exit_code == 0
            result = cli(*command, scenes, "-o", remote, "--scheduler", dask.address)
            assert result.exit_code == 0 and "2 worker threads" in result.output
            assert contents(remote) == contents(local)


def test_check_and_a_broken_photo(dask, src, out):
    labelled(src / "a.jpg"), labelled(src / "b.jpg", quality=60)
    broken = labelled(src / "c.jpg", seed=1)
    put(broken, broken.read_bytes()[:-400])
    audit = insugen.check(src, scheduler=dask.address).as_json()
    assert audit["duplicates"] == [["a.jpg", "b.jpg"]] and audit == insugen.check(src).as_json()
    result = cli("convert", src, "-o", out, "--scheduler", dask.address)
    assert result.exit_code == 1 and "c.jpg" in result.output and len(insugen.load(out)) == 2


def test_predict(dask, scenes, out):
    pytest.importorskip("timm")
    model = insugen.train_detector(
        scenes, out / "model", backbone="test_resnet", pretrained=False, size=64, epochs=2
    )
    insugen.predict(model, scenes, out / "local", min_score=0)
    insugen.predict(model, scenes, out / "remote", min_score=0, scheduler=dask.address)
    assert contents(out / "remote") == contents(out / "local")


def test_a_worker_killed_part_way(dask, scenes, out, unbroken):
    with dask.worker() as worker, part_way(scenes, out, "--scheduler", dask.address) as run:
        worker.kill()
        errors = run.communicate()[1]
    assert run.returncode == 0 and "Traceback" not in errors and contents(out) == unbroken


def test_a_killed_run_resumes_on_the_cluster(dask, scenes, out, unbroken):
    with part_way(scenes, out, "--scheduler", dask.address) as run:
        run.kill()
    result = cli(*sweep(scenes, out, "--scheduler", dask.address))
    assert "finished by an earlier run" in result.output and contents(out) == unbroken


def test_a_worker_with_another_version(dask, scenes, out, tmp_path):
    other = put(tmp_path / "other.py", "import insugen\ninsugen.__version__ = '0.0.1'")
    with dask.worker("--preload", other):
        result = cli("convert", scenes, "-o", out, "--scheduler", dask.address)
    assert result.exit_code == 2 and "insugen 0.0.1 is installed there" in result.output and not out.exists()


@pytest.mark.parametrize("hidden", ["src", "out"])
def test_a_worker_that_cannot_see_the_files(hidden, dask, scenes, src, out, tmp_path):
    shutil.copytree(scenes, src), out.mkdir()
    hiding = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', tmp_path / hidden]
    if not shutil.which("unshare") or subprocess.run([*hiding, "true"], capture_output=True).returncode:
        pytest.skip("a private mount needs root")
    with dask.worker(under=hiding):
        result = cli("convert", src, "-o", out, "--scheduler", dask.address)
    assert result.exit_code == 2 and f"{tmp_path / hidden}{os.sep}" in result.output
    assert "shared file system" in result.output


def test_an_unreachable_scheduler(scenes, out, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{unanswered.getsockname()[1]}", "what://127.0.0.1:1", ""):
            result = cli("convert", scenes, "-o", out, "--scheduler", address)
            assert result.exit_code == 2 and "Dask scheduler" in result.output and not out.exists()


def test_a_scheduler_without_workers_and_one_that_dies(scenes, out, tmp_path, unbroken, monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0.3)
    with ExitStack() as stack:
        own = Dask(tmp_path, stack)
        result = cli(*sweep(scenes, out, "--scheduler", own.address))
        assert result.exit_code == 1 and "no workers" in result.output
        with own.worker() as worker, part_way(scenes, out, "--scheduler", own.address) as run:
            own.scheduler.kill(), worker.kill()
            errors = run.communicate()[1]
    assert run.returncode == 1 and "no longer answers" in errors and "Traceback" not in errors
    assert cli(*sweep(scenes, out)).exit_code == 0 and contents(out) == unbroken
