"""Weights, memory and time for optimizer steps of the preset `paper`, at full size."""

import resource
import time

import torch

from insugen.dataset import Photo
from insugen.devices import choose_device
from insugen.models.gan.config import PRESETS
from insugen.operators.recipe import NO_RECIPE
from insugen.operators.sample import Sample
from insugen.synthesis import draw_scene
from insugen.training.gan_task import InsulatorGanTask
from insugen.training.loop import batches
from insugen.training.photos import TrainingPhoto
from insugen.training.stream import Stream

config, scene = PRESETS["paper"], draw_scene(0, (512, 512))
photo = TrainingPhoto(Photo(None, "scene", config.canvas), 1, Sample(scene.pixels, scene.instances))
stream = Stream([photo], config.classes, NO_RECIPE, config.canvas, 0)
task = InsulatorGanTask(config, None, choose_device(), stream)
batch = next(batches(task, 0, jobs=1))
on_gpu, times, errors = task.device.type == "cuda", [time.monotonic()], []
for _ in range(60 if on_gpu else 2):
    errors.append(task.step(batch, 0)["L1"])
    times.append(time.monotonic())
memory = (
    torch.cuda.max_memory_allocated() if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
)
for name, network in task.networks.items():
    print(f"{name}: {sum(p.numel() for p in network.parameters()) / 1e6:.1f} M weights")
later = times[len(times) // 2 :]
print(f"{task.device}: {(later[-1] - later[0]) / (len(later) - 1):.3f} s a step, {memory / 1e9:.1f} GB")
print(f"L1 went from {errors[0]:.3f} to {errors[-1]:.3f} in {len(errors)} steps")
