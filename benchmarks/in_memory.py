"""`stream` and `Recipe.apply` beside other libraries' pipelines with boxes, on one core and without start-up.

AlbumentationsX has the module name of Albumentations, so put it first on PYTHONPATH to measure it instead.
"""

import tempfile
import time
import warnings
from pathlib import Path

import cv2
import inputs
import numpy as np
import torch
from common import arguments, print_table
from peers import albumentations, paper_variants
from streams import SIZE, Peer, robust_copies
from torchvision import tv_tensors
from torchvision.transforms import v2

import insugen
from insugen.parallel import reuse_freed_memory


def torchvision_copies(zoom):
    """Those of `robust`, as in `streams.robust_copies`."""

    def moved(degrees, scale):
        bilinear = v2.InterpolationMode.BILINEAR
        return [
            v2.RandomHorizontalFlip(),
            v2.RandomAffine(degrees, (0.15, 0.15), scale, interpolation=bilinear),
        ]

    light = v2.ColorJitter(brightness=0.3)  # it has no random gamma
    blur = v2.RandomApply([v2.GaussianBlur(round(7 * zoom) | 1, 5 * zoom)], 0.3)
    end = [blur, v2.SanitizeBoundingBoxes(labels_getter=None)]
    upright = v2.Compose([*moved(0, (0.5, 1.2)), light, *end])
    return [upright, *[v2.Compose([*moved(180, (0.5, 1.5)), v2.RandomApply([light], 0.8), *end])] * 4]


def for_torchvision(image, boxes):
    pixels = tv_tensors.Image(torch.from_numpy(image).permute(2, 0, 1))
    return pixels, tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=image.shape[:2])


def streams(source):
    ours = insugen.stream(source, "robust", size=SIZE, jobs=1)
    peer = Peer([one.photo.path for one in ours.photos], 1)
    tensors = [for_torchvision(one["image"], one["bboxes"]) for one in peer.cache]
    padding = v2.Pad([0, (SIZE - tensors[0][0].shape[1]) // 2])
    chosen = v2.Compose([v2.RandomChoice([v2.Identity(), *torchvision_copies(0.44)]), padding])

    def own(epoch):
        ours.set_epoch(epoch)
        return [ours[index] for index in range(len(ours))]

    return (
        len(ours),
        own,
        lambda _: [peer[n] for n in range(len(peer))],
        lambda _: [chosen(*t) for t in tensors],
    )


def applied(source, name):
    samples = [insugen.Sample((s := p.sample()).image, s.instances) for p in insugen.load(source).photos]
    given = [
        {
            "image": s.image,
            "bboxes": np.float32([i.box for i in s.instances]),
            "names": [0] * len(s.instances),
        }
        for s in samples
    ]
    recipe, tensors = insugen.load_recipe(name), [for_torchvision(g["image"], g["bboxes"]) for g in given]
    if name == "robust":
        copies, others = robust_copies(1), torchvision_copies(1)
    else:
        copies = list(paper_variants().values())
        bilinear = v2.InterpolationMode.BILINEAR
        others = [
            v2.RandomEqualize(1),
            *(v2.GaussianBlur(kernel, 5) for kernel in (3, 7, 11)),
            v2.RandomAffine(0, (0.1, 0.1)),
            *(v2.RandomAffine(0, scale=(factor, factor), interpolation=bilinear) for factor in (0.5, 2)),
            v2.RandomErasing(1, (0.01, 0.01), (1, 1)),
        ]

    def each(make, items):  # results are dropped at once, as a training loop would
        return lambda seed: sum(len(make(item, seed)) for item in items)

    def labelled(copy, one):
        return copy(**one) if "bboxes" in getattr(copy, "processors", ()) else copy(image=one["image"])

    return (
        len(samples),
        each(recipe.apply, samples),
        each(lambda one, _: [labelled(copy, one) for copy in copies], given),
        each(lambda one, _: [copy(*one) for copy in others], tensors),
    )


def main():
    given, rows = arguments(__doc__, halves=False).parse_args(), []
    warnings.filterwarnings("ignore", "RandomErasing")
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    reuse_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        source = inputs.repeated(inputs.originals(given.data, "cplid"), 16, Path(scratch, "source"))
        works = {"stream": (streams(source), 90)}
        works |= {f"apply {name}": (applied(source, name), 4) for name in ("robust", "paper")}
    for title, ((count, *contenders), rounds) in works.items():
        spent = [[], [], []]
        for number in range(rounds):
            # torchvision is many times slower, so a few rounds show it.
            for times, run in zip(
                spent, contenders if number < 1 + rounds // 6 else contenders[:2], strict=False
            ):
                start = time.process_time()
                run(number)
                times.append(time.process_time() - start)
        own, *others = (sum(times) / len(times) for times in spent)
        rows.append([title, f"{1000 * own / count:.1f}", *(f"{other / own:.2f}x" for other in others)])
    print_table(
        ["work", "insugen, ms a photo", f"albumentations {albumentations().__version__}", "torchvision v2"],
        *rows,
    )


if __name__ == "__main__":
    main()
