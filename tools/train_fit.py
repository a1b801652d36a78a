"""Trains the network of insugen/outlines/fit.py, on rendered strings alone.

    python tools/train_fit.py insugen/outlines/fit.onnx

Scenes are rendered once, each with a level string. Every step turns them at random, draws a box as loosely
as people do, and takes the views that `fit` takes.
"""

import argparse
import math
import time
from pathlib import Path

import cv2
import numpy as np
import shapely
import torch
from torch import nn
from torch.nn import functional

from insugen import geometry, images
from insugen.outlines.fit import GRID, VIEW, view_sides
from insugen.parallel import parallel_map
from insugen.synthesis import KINDS, Style, random_scene, string_scene
from insugen.synthesis.palettes import PALETTES, false_colour

SCENE = (352, 208)
POINTS = 192  # on a string's convex hull


def render(seed):
    """A scene's pixels, points around its string, and whether it has one."""
    random = np.random.default_rng(seed)
    kinds = KINDS if random.random() < 0.5 else ("glass", "composite")
    style, kind, background = Style(kinds, thermal=random.random() < 0.15), random.random(), None
    if kind < 0.09:
        return render_plain(random, style, has_bar=kind < 0.045)
    if kind < 0.22:  # another string in the box's corner, or across this one
        turn = geometry.rotation(random.normal(0, 25), geometry.centre_of(SCENE))
        turn[:, 2] += random.normal(0, 60), random.choice((-1, 1)) * random.uniform(55, 110)
        other = string_scene(random, SCENE, Style(("composite", "glass")), angle=0)
        if other.instances and geometry.aspect_ratio(other.instances[0].rectangle) > 6:
            background = cv2.warpAffine(other.pixels, turn, SCENE, borderMode=cv2.BORDER_REFLECT)
    scene = string_scene(random, SCENE, style, background, angle=0)
    if not scene.instances or scene.instances[0].label != style.string_class:
        return render(seed + 2**32)
    return photographed(scene.pixels, random), hull_points(scene.instances[0].outline), True


def render_plain(random, style, has_bar):
    """No string at all, or one so far away or so blurred that it is a plain bar."""
    if random.random() < 0.5:
        pixels = random_scene(random, SCENE, Style(count=(0, 0), thermal=style.thermal)).pixels.copy()
    else:
        grain = random.normal(0, random.choice((0, 3, 15, 70)), (*SCENE[::-1], 3))
        pixels = (random.uniform(0, 255, 3) + grain).clip(0, 255).astype(np.uint8)
    half = np.array([1, 1 / random.uniform(2, 16)]) * random.uniform(100, 160)
    middle = np.array(geometry.centre_of(SCENE))
    left, top, right, bottom = np.rint([*(middle - half), *(middle + half)]).astype(int)
    if has_bar:
        pixels[top:bottom, left:right] = (pixels.mean(axis=(0, 1)) + random.uniform(50, 205, 3)) % 256
    return photographed(pixels, random), hull_points(shapely.box(left, top, right, bottom)), has_bar


def photographed(pixels, random):
    if random.random() < 0.3:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 2.5))
    if random.random() < 0.1:  # a thermal camera also sees warm ground and cold strings
        pixels = false_colour(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), random.choice(PALETTES))
    data = images.encode_jpeg(pixels, int(random.integers(40, 98)))
    return images.decode(data, images.read_header(data))


def hull_points(outline):
    shares = np.linspace(0, 1, POINTS, endpoint=False)
    points = shapely.line_interpolate_point(outline.convex_hull.exterior, shares, normalized=True)
    return shapely.get_coordinates(points).astype(np.float32)


class Views:
    """Random views and their targets. Points are complex numbers, x + iy, so that turning is a product."""

    def __init__(self, scenes, device):
        pixels, points, present = zip(*scenes, strict=True)
        self.pixels = torch.stack([torch.tensor(one, device=device) for one in pixels]).permute(0, 3, 1, 2)
        self.points = torch.view_as_complex(torch.tensor(np.array(points), device=device))
        self.present = torch.tensor(present, device=device)
        self.device = device

    def uniform(self, low=0.0, high=1.0, more=()):
        return torch.rand(self.count, *more, device=self.device) * (high - low) + low

    def normal(self, spread, more=()):
        return torch.randn(self.count, *more, device=self.device) * spread

    def sometimes(self, chance, more=()):
        return self.uniform(more=more) < chance

    def draw(self, count):
        self.count = count
        chosen = torch.randint(len(self.points), (count,), device=self.device)
        points = self.points[chosen]
        sides = bounds(points).diff(dim=1)[:, 0]
        # The photo is the scene, turned. Most strings hang or lie nearly along a side of it.
        upright = self.sometimes(0.4) | (self.sometimes(0.6) & (sides.real < 3 * sides.imag))
        quarters = self.uniform(0, 4).floor() * math.pi / 2
        turn = unit(quarters + torch.where(upright, self.normal(0.15), self.uniform(0, math.pi / 2)))
        frame = self.frame(bounds(points * turn[:, None]))
        seen = inside(points * turn[:, None], frame)
        truth = bounds(points, seen)  # the string's rectangle, in the scene
        box = self.loose_box(bounds(points * turn[:, None], seen), truth, turn, frame)
        centre, along, across = self.view(truth, box, turn)

        def places(size):
            xs, ys = ((torch.arange(side, device=self.device) + 0.5) / side - 0.5 for side in size)
            return centre[:, None, None] + along[:, None, None] * xs + across[:, None, None] * ys[:, None]

        fine = places((2 * VIEW[0], 2 * VIEW[1]))
        grid = torch.view_as_real(fine) * torch.tensor([2 / side for side in SCENE], device=self.device) - 1
        colours = functional.grid_sample(
            self.pixels[chosen].float(), grid, padding_mode="reflection", align_corners=False
        )
        colours, coarse = functional.avg_pool2d(colours / 255, 2), places(VIEW)
        colours = self.recoloured(self.behind_steel(colours, coarse, truth))
        in_photo = coarse * turn[:, None, None]
        inputs = torch.cat([colours * inside(in_photo, frame)[:, None], inside(in_photo, box)[:, None]], 1)
        cover = functional.adaptive_avg_pool2d(inside(fine, truth)[:, None].float(), GRID[::-1])
        # The string's direction in cells, doubled so that both of its ends give the same.
        axis = torch.complex(
            along.real * GRID[0] / along.abs() ** 2, across.real * GRID[1] / across.abs() ** 2
        )
        axis = torch.view_as_real(unit(2 * axis.angle()))
        return 255 * inputs, cover * self.present[chosen].view(-1, 1, 1, 1), axis[..., None, None]

    def frame(self, tight):
        """The photo's edges: mostly far away, and sometimes near the string or across it."""
        room = torch.where(self.sometimes(0.08, (2, 2)), self.uniform(-0.45, 0.15, (2, 2)), 1e3)
        room = room * (self.sometimes(0.8, (1, 1)) | (room > 0))
        room[:, 1] = torch.where(room[:, 0].amin(dim=1, keepdim=True) < 0, room[:, 1].abs(), room[:, 1])
        room[:, :, 1] = torch.where(room[:, :, 0].amin(1, True) < 0, room[:, :, 1].abs(), room[:, :, 1])
        return grown(tight, room * torch.view_as_real(tight.diff(dim=1)))

    def loose_box(self, tight, truth, turn, frame):
        low, high = truth.unbind(dim=1)
        corners = [low, high, torch.complex(low.real, high.imag), torch.complex(high.real, low.imag)]
        around = bounds(torch.stack(corners, dim=1) * turn[:, None])
        tight = torch.where(self.sometimes(0.2, (1,)), around, tight)
        looseness = self.uniform(0, 1, (1, 1)) ** 2 * 0.05 * (high - low).abs().view(-1, 1, 1)
        slack = (self.normal(1, (2, 2)).abs() - 0.2) * looseness
        slack = slack.maximum(-0.08 * torch.view_as_real(tight.diff(dim=1)))
        box, frame = torch.view_as_real(grown(tight, slack)), torch.view_as_real(frame)
        return torch.view_as_complex(box.clamp(frame[:, :1], frame[:, 1:]))

    def view(self, truth, box, turn):
        """Its centre and its two sides, in the scene: around the box, or around a rough rectangle."""
        sides = box.diff(dim=1)[:, 0]
        long, short = view_sides(sides.real.maximum(sides.imag), sides.real.minimum(sides.imag), close=False)
        far = box.mean(dim=1) / turn, torch.where(sides.imag > sides.real, 1j, 1) / turn, long, short
        sides, error = truth.diff(dim=1)[:, 0], self.uniform(0.2, 1.5) ** 2
        length, width = sides.real, sides.imag
        centre = (
            truth.mean(dim=1) + torch.complex(self.normal(0.02) * length, self.normal(0.1) * width) * error
        )
        direction = unit(self.normal(0.2) * error * (width / length).clamp(max=1))
        length, width = length * (self.normal(0.04) * error).exp(), width * (self.normal(0.16) * error).exp()
        near = centre, direction, *view_sides(length, width, close=True)
        close = self.sometimes(0.55)
        centre, direction, length, width = (torch.where(close, a, b) for a, b in zip(near, far, strict=True))
        flips = self.sometimes(0.5, (2,)) * 2 - 1
        return centre, direction * length * flips[:, 0], 1j * direction * width * flips[:, 1]

    def behind_steel(self, colours, places, truth):
        """Seen through a tower, much of a string is hidden."""
        sides, hidden = truth.diff(dim=1)[:, 0], self.sometimes(0.2)
        steel = self.uniform(0, 1, (1, 1, 1)) ** 2 * 0.7 + self.uniform(0, 0.12, (3, 1, 1))
        for _ in range(5):
            through = truth.mean(dim=1) + torch.complex(self.normal(0.35), self.normal(0.15)) * sides.real
            offsets = ((places - through[:, None, None]) * unit(self.uniform(0, math.pi, (1, 1)))).imag
            half = self.uniform(0.1, 0.6, (1, 1)) * sides.imag.minimum(sides.real / 8).view(-1, 1, 1)
            alpha = (half - offsets.abs()).clamp(0, 1) * (hidden & self.sometimes(0.7)).view(-1, 1, 1)
            faces = torch.where(offsets > self.normal(0.5, (1, 1)) * half, self.uniform(0.4, 1.4, (1, 1)), 1)
            colours = torch.lerp(colours, steel * faces[:, None], alpha[:, None])
        return colours

    def recoloured(self, colours):
        soft = functional.avg_pool2d(colours, 3, 1, 1, count_include_pad=False)
        colours = torch.lerp(soft, colours, 1 + self.uniform(0, 1.3, (1, 1, 1)) ** 2)  # photos are crisper
        grey = colours.mean(dim=1, keepdim=True)
        saturation = self.uniform(0.2, 1.4, (1, 1, 1)) * self.sometimes(0.9, (1, 1, 1))
        mixing = torch.eye(3, device=self.device) + self.normal(0.7, (3, 3)) * self.sometimes(0.25, (1, 1))
        colours = grey + saturation * torch.einsum("nij,njyx->niyx", mixing, colours - grey)
        colours = colours.clamp(0, 1) ** self.normal(0.3, (1, 1, 1)).exp()
        colours = torch.where(self.sometimes(0.06, (1, 1, 1)), 1 - colours, colours)
        haze = self.uniform(0, 1, (1, 1, 1)) ** 3 * 0.8
        colours = torch.lerp(colours, self.uniform(0.2, 0.8, (1, 1, 1)), haze)
        colours = colours * (self.normal(0.2, (1, 1, 1)) + self.normal(0.04, (3, 1, 1))).exp()
        return (colours + torch.randn_like(grey) * self.uniform(0, 0.15, (1, 1, 1)) ** 2).clamp(0, 1)


def unit(angle):
    return torch.complex(angle.cos(), angle.sin())


def bounds(points, seen=None):
    """(n, 2): the top left and the bottom right of each row of points."""
    points = torch.view_as_real(points)
    far = 0 if seen is None else 1e6 * ~seen[..., None]
    return torch.view_as_complex(torch.stack([(points + far).amin(1), (points - far).amax(1)], dim=1))


def grown(boxes, room):
    room = torch.view_as_complex(room.contiguous())
    return boxes + torch.stack([-room[:, 0], room[:, 1]], dim=1)


def inside(points, boxes):
    low, high = (corner.view(-1, *[1] * (points.ndim - 1)) for corner in boxes.unbind(dim=1))
    across = (low.real <= points.real) & (points.real <= high.real)
    return across & (low.imag <= points.imag) & (points.imag <= high.imag)


def layer(inputs, outputs, kernel=3, stride=1, padding=1):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Network(nn.Module):
    """A U-Net. For each cell it gives the share that the rectangle covers, and the string's direction."""

    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(
            [
                nn.Sequential(layer(4, 32, (4, 6), (2, 4)), layer(32, 16)),
                nn.Sequential(layer(16, 32, stride=2), layer(32, 32)),
                nn.Sequential(layer(32, 48, stride=2), layer(48, 48), layer(48, 48)),
                nn.Sequential(layer(48, 64, stride=2), layer(64, 64), layer(64, 64)),
            ]
        )
        self.whole = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(64, 64, 1), nn.ReLU())
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in ((64, 48), (48, 32), (32, 16)))
        self.up = nn.ModuleList(layer(width, width) for width in (48, 32, 16))
        self.head = nn.Conv2d(16, 3, 3, padding=1)

    def logits(self, views):
        features, skipped = views / 64 - 2, []
        for stage in self.down:
            skipped.append(features := stage(features))
        features = features + self.whole(features)
        for narrow, up, skip in zip(self.narrow, self.up, skipped[-2::-1], strict=True):
            features = up(functional.interpolate(narrow(features), scale_factor=2) + skip)
        return self.head(features)

    def forward(self, views):
        logits = self.logits(views)
        return torch.cat([logits[:, :1].sigmoid(), logits[:, 1:]], dim=1)


def loss_of(logits, cover, axis):
    found, area = logits[:, :1].sigmoid(), cover.sum(dim=(1, 2, 3))
    missed = (found - cover).abs().sum(dim=(1, 2, 3)) / (area + 30)
    turned = ((logits[:, 1:] - axis).abs() * cover).sum(dim=(1, 2, 3)) / (area + 30)
    entropy = functional.binary_cross_entropy_with_logits(logits[:, :1], cover)
    return 3 * entropy + 0.5 * missed.clamp(max=1).mean() + 0.1 * turned.mean()


def train(network, views, end, batch):
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    start, steps = time.monotonic(), 0
    while (now := time.monotonic()) < end:
        done = (now - start) / (end - start)
        optimizer.param_groups[0]["lr"] = 5e-3 * min(0.01 + done / 0.03, 1, (1 - done) / 0.7)
        for inputs, cover, axis in zip(*(part.split(batch) for part in views.draw(8 * batch)), strict=True):
            with torch.autocast("cuda", torch.bfloat16, enabled=views.device.type == "cuda"):
                logits = network.logits(inputs.contiguous(memory_format=torch.channels_last))
            loss = loss_of(logits.float(), cover, axis)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if (steps := steps + 1) % 400 == 0:
                print(f"step {steps}, {done:.0%}: loss {loss.item():.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--scenes", type=int, default=14_000)
    parser.add_argument("--minutes", type=float, default=6.7, help="for rendering and training together")
    parser.add_argument("--batch", type=int, default=192)
    given = parser.parse_args()
    end = time.monotonic() + 60 * given.minutes
    scenes = list(parallel_map(render, range(given.scenes), chunk=50))
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = Network().to(device, memory_format=torch.channels_last)
    train(network, Views(scenes, device), end, given.batch)
    torch.onnx.export(network.cpu().eval(), torch.zeros(1, 4, *VIEW[::-1]), given.out, dynamo=False)


if __name__ == "__main__":
    main()
