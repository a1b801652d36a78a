"""Thirty epochs of `robust` at 512 pixels through a DataLoader. `speed.py` runs this.

The Albumentations peer carries boxes only, and gets its split for free. It first reduces every photo into
memory, as insugen does.
"""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from peers import albumentations, box_parameters, gaussian, read_boxes

SIZE, EPOCHS, BATCH = 512, 30, 16


def robust_copies(zoom, *ending):
    """The five changed copies of `robust`, for photos that were reduced to `zoom`."""
    A = albumentations()

    def copy(chance_of_light, **moves):
        moved = A.Affine(translate_percent=(-0.15, 0.15), keep_ratio=True, p=1, **moves)
        light = [A.RandomBrightnessContrast((0, 0), (-0.3, 0.3), p=1), A.RandomGamma((70, 140), p=1)]
        blur = gaussian((3, round(11 * zoom) | 1), 5 * zoom, 0.3)
        steps = [A.HorizontalFlip(), moved, A.Sequential(light, p=chance_of_light), blur, *ending]
        return A.Compose(steps, box_parameters())

    return [copy(1, scale=(0.5, 1.2)), *[copy(0.8, scale=(0.5, 1.5), rotate=(-180, 180))] * 4]


class Peer(torch.utils.data.Dataset):
    def __init__(self, photos, workers):
        A = albumentations()
        padding = A.PadIfNeeded(SIZE, SIZE)
        self.copies = [A.Compose([padding], box_parameters()), *robust_copies(0.44, padding)]
        with ThreadPoolExecutor(workers) as pool:
            self.cache = list(pool.map(self.reduced, photos))

    @staticmethod
    def reduced(photo):
        image, labels = cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB), read_boxes(photo)
        zoom = SIZE / max(image.shape)
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        return {"image": image, "bboxes": labels["bboxes"] * zoom, "names": [0] * len(labels["names"])}

    def __len__(self):
        return len(self.cache)

    def __getitem__(self, index):
        sample = random.choice(self.copies)(**self.cache[index])
        image = torch.from_numpy(np.ascontiguousarray(sample["image"].transpose(2, 0, 1)))
        return image, {"boxes": torch.tensor(sample["bboxes"]), "labels": torch.tensor(sample["names"])}

    def set_epoch(self, epoch):
        pass

    @staticmethod
    def collate(items):
        return torch.stack([image for image, _ in items]), [target for _, target in items]


def main(kind, source, count, workers):
    cv2.setNumThreads(1)
    if kind == "insugen":
        import insugen

        dataset = insugen.stream(source, "robust", size=SIZE)
        Path(count).write_text(str(len(dataset)))
    else:
        photos = sorted(Path(source).glob("*.jpg"))[: int(Path(count).read_text())]
        dataset = Peer(photos, int(workers))
    loader = torch.utils.data.DataLoader(
        dataset,
        BATCH,
        True,
        num_workers=int(workers),
        collate_fn=dataset.collate,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    for epoch in range(EPOCHS):
        dataset.set_epoch(epoch)
        assert sum(len(images) for images, _ in loader) == len(dataset)


if __name__ == "__main__":
    main(*sys.argv[1:])
