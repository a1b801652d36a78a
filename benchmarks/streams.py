"""Thirty epochs of `robust` at 512 pixels through a DataLoader. `speed.py` runs this.

The Albumentations peers carry boxes only, and get their split for free. `plain` decodes each item as
tutorials do; `cached` first reduces every photo into memory, as insugen does.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from peers import read_boxes

SIZE, EPOCHS, BATCH = 512, 30, 16


class Peer(torch.utils.data.Dataset):
    def __init__(self, photos, cached, workers):
        import albumentations as A

        def moved(**more):
            return A.Affine(translate_percent=(-0.15, 0.15), keep_ratio=True, p=1, **more)

        light = [A.RandomBrightnessContrast(0, 0.3, p=1), A.RandomGamma((70, 140), p=1)]
        flip, blur = A.HorizontalFlip(), A.GaussianBlur(blur_limit=(3, 5), sigma_limit=(2.2, 2.2), p=0.3)
        upright = A.Sequential([flip, moved(scale=(0.5, 1.2)), *light, blur], p=1 / 6)
        turning = moved(scale=(0.5, 1.5), rotate=(-180, 180))
        turned = A.Sequential([flip, turning, A.Sequential(light, p=0.8), blur], p=4 / 6)
        self.transform = A.Compose(
            [A.OneOf([upright, turned], p=5 / 6), A.PadIfNeeded(SIZE, SIZE)],
            A.BboxParams("pascal_voc", ["names"], clip=True),
        )
        self.photos = photos
        with ThreadPoolExecutor(workers) as pool:
            self.cache = list(pool.map(self.reduced, photos)) if cached else None

    @staticmethod
    def reduced(photo):
        image, labels = cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB), read_boxes(photo)
        zoom = SIZE / max(image.shape)
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        return {"image": image, "bboxes": labels["bboxes"] * zoom, "names": [0] * len(labels["names"])}

    def __len__(self):
        return len(self.photos)

    def __getitem__(self, index):
        sample = self.transform(**(self.cache[index] if self.cache else self.reduced(self.photos[index])))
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
        dataset = Peer(photos, kind == "cached", int(workers))
    loader = torch.utils.data.DataLoader(
        dataset, BATCH, True, num_workers=int(workers), collate_fn=dataset.collate, persistent_workers=True
    )
    for epoch in range(EPOCHS):
        dataset.set_epoch(epoch)
        assert sum(len(images) for images, _ in loader) == len(dataset)


if __name__ == "__main__":
    main(*sys.argv[1:])
