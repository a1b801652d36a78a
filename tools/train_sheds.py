"""Trains insugen/synthesis/sheds.onnx, which marks strings in unlabelled photos, on renders alone.

python tools/train_sheds.py
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from insugen import geometry
from insugen.synthesis import STRING_CLASS, Style, random_scene

SCENES, SIDE, CROP, STEPS, BATCH = 5000, 256, 128, 16000, 16
OUT = Path(__file__).parent.parent / "insugen/synthesis/sheds.onnx"


def block(inputs, outputs, stride=1, dilation=1):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Sheds(nn.Module):
    """From RGB between 0 and 255 to the logit of a string in each cell of 8 by 8 pixels."""

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(block(3, 16, 2), block(16, 24, 2), block(24, 32, 2), block(32, 32))
        self.coarse = nn.Sequential(block(32, 48, 2), block(48, 48), block(48, 32, dilation=2))
        self.head = nn.Sequential(block(32, 32), nn.Conv2d(32, 1, 1))

    def forward(self, pictures):
        fine = self.fine(pictures / 64 - 2)
        return self.head(fine + functional.interpolate(self.coarse(fine), scale_factor=2))


def scene(seed):
    """A picture, with the mask of its strings as a fourth plane."""
    style = Style(count=(1, 3), widths=(0.025, 0.26), thermal=seed % 12 == 0)
    drawn, mask = (
        random_scene(np.random.default_rng(seed), (SIDE, SIDE), style),
        np.zeros((SIDE, SIDE), np.uint8),
    )
    for string in (i for i in drawn.instances if i.label == STRING_CLASS):
        mask |= geometry.rasterise(string.outline.convex_hull, (SIDE, SIDE))
    return np.dstack([drawn.pixels, mask])


def crop(scenes, random):
    """A part of a scene, as another camera might show it."""
    x, y = random.integers(0, SIDE - CROP + 1, 2)
    part = np.rot90(scenes[random.integers(SCENES)][y : y + CROP, x : x + CROP], random.integers(4))
    pixels, mask = np.ascontiguousarray(part[..., :3]), np.ascontiguousarray(part[..., 3])
    sharpening = random.uniform(-0.7, 1.5)
    pixels = cv2.addWeighted(pixels, 1 + sharpening, cv2.blur(pixels, (3, 3)), -sharpening, 0)
    mixing = (np.eye(3) + random.normal(0, 0.07, (3, 3))) * random.uniform(0.6, 1.4)
    pixels = cv2.transform(
        pixels, np.column_stack([mixing, 128 * (1 - mixing.sum(1)) + random.normal(0, 20)])
    )
    if random.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 95))]
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_COLOR)
    return pixels, cv2.resize(mask, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)


torch.manual_seed(0)
scenes, random = [scene(seed) for seed in range(SCENES)], np.random.default_rng(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
network = Sheds().to(device, memory_format=torch.channels_last)
optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.006, total_steps=STEPS, pct_start=0.1)
weight = torch.tensor(2.0, device=device)
for step in range(STEPS):
    pictures, masks = (
        torch.from_numpy(np.stack(column)).to(device)
        for column in zip(*(crop(scenes, random) for _ in range(BATCH)), strict=True)
    )
    logits = network(pictures.permute(0, 3, 1, 2).float())[:, 0]
    loss = functional.binary_cross_entropy_with_logits(logits, masks / 255, pos_weight=weight)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    if step % 500 == 0:
        print(step, round(loss.item(), 3), flush=True)
torch.onnx.export(
    nn.Sequential(network.cpu(), nn.Sigmoid()).eval(),
    (torch.zeros(1, 3, CROP, CROP),),
    OUT,
    input_names=["pictures"],
    dynamic_axes={"pictures": {2: "height", 3: "width"}},
    dynamo=False,
)
