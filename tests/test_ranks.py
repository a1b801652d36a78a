"""Both trainers under torchrun, as two CPU ranks on 127.0.0.1."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import cli

import insugen

pytest.importorskip("torch")
pytest.importorskip("timm")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")

BACKBONE = ["--backbone", "test_resnet", "--no-pretrained", "--batch", "2", "--recipe", "robust"]
COMMANDS = {
    "oriented": ["train-detector", "--size", "64", *BACKBONE, "--epochs", "4"],
    "faster-rcnn": [
        "train-detector",
        "--model",
        "faster-rcnn",
        "--size",
        "64",
        *BACKBONE,
        "--minutes",
        "0.02",
    ],
    "overlay": ["train-gan", "--size", "256", "--levels", "1", *BACKBONE, "--epochs", "2"],
    "full": [
        "train-gan",
        "--preset",
        "full",
        "--size",
        "128",
        "--width",
        "2",
        "--batch",
        "2",
        "--epochs",
        "2",
    ],
}


def torchrun(*arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = ["--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1]]
    return psutil.Popen(
        list(
            map(
                str,
                [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address, *arguments],
            )
        ),
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        text=True,
    )


@pytest.fixture(scope="module")
def trained(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    commands = {name: [*command, str(scenes)] for name, command in COMMANDS.items()}
    with torchrun(Path(__file__).with_name("rank_probe.py"), folder, json.dumps(commands)) as process:
        output = process.communicate()[0]
    assert process.returncode == 0 and output.count("Trained") == len(COMMANDS)
    return folder


@pytest.mark.parametrize("name", COMMANDS)
def test_ranks_draw_apart_end_alike_and_write_one_model(name, trained, scenes):
    first, second = (json.loads((trained / f"{name}-rank{n}.json").read_text()) for n in (0, 1))
    ours, theirs = ({tuple(draw) for draw in rank["drawn"]} for rank in (first, second))
    assert len(ours) == len(theirs) == 2 * first["steps"] and not ours & theirs
    assert len([draw for draw in ours | theirs if draw[1] == 0]) == min(7, 4 * first["steps"])
    assert first["after"] == second["after"] and first["steps"] == second["steps"]
    assert sum(first["before"][key] != digest for key, digest in first["after"].items()) > 0.9 * len(
        first["after"]
    )
    assert sorted(
        path.name for path in (trained / name).rglob("*.safetensors") if "second-look" not in path.name
    ) == [
        "model.safetensors",
        "photos.safetensors",
    ]
    assert insugen.evaluate(trained / name, scenes, features="none").as_json()["left_out"] == 8


def test_an_epoch_is_shared_between_the_ranks(trained):
    assert json.loads((trained / "oriented/model.json").read_text())["training"]["steps"] == 4 * 7 / 4


def test_a_killed_run_resumes_on_as_many_ranks(scenes, out):
    command = ["train-detector", scenes, "-o", out, "--size", 64, *BACKBONE, "--epochs", 24]
    log = out / "metrics.jsonl"
    with torchrun("-m", "insugen", *command) as process:
        while process.poll() is None and not (log.exists() and log.read_text().count("validation") > 1):
            time.sleep(0.005)
        for own in [*process.children(), process]:
            own.kill()
    first_line = log.read_text().splitlines()[0]
    assert not json.loads((out / "model.json").read_text())["training"]["finished"]
    assert "--nproc" in cli(*command).output
    with torchrun("-m", "insugen", *command) as process:
        assert "42 steps" in process.communicate()[0] and process.returncode == 0
    assert log.read_text().splitlines()[0] == first_line
