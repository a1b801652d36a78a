"""Under torchrun, runs insugen commands and records what each rank drew and the weights it ends with."""

import json
import os
import sys
from pathlib import Path

import xxhash

from insugen.cli import main
from insugen.training import detector, gan, loop, ranks
from insugen.training.stream import Stream

drawn, sample = [], Stream.sample
folder, commands = Path(sys.argv[1]), json.loads(sys.argv[2])


def recording_sample(stream, index, epoch):
    drawn.append([index, epoch])
    return sample(stream, index, epoch)


def digests(task):
    learnt = ((name, p) for name, p in task.networks.named_parameters() if p.requires_grad)
    return {name: xxhash.xxh3_64_hexdigest(p.detach().cpu().numpy().tobytes()) for name, p in learnt}


def recording_train(task, *arguments):
    if task.name != "model":
        return loop.train(task, *arguments)
    drawn.clear()
    before, state = digests(task), loop.train(task, *arguments)
    found = {"drawn": drawn, "before": before, "after": digests(task), "steps": state.steps}
    (folder / f"{name}-rank{os.environ['RANK']}.json").write_text(json.dumps(found))
    return state


Stream.sample, detector.train, gan.train = recording_sample, recording_train, recording_train
with ranks.joined():
    for name, command in commands.items():
        assert not main([*command, "-o", str(folder / name)], standalone_mode=False)
