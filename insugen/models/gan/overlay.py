"""The default generator: it says only where the strings are, and magenta is laid over the photo.

It predicts each polygon filled, so that its edge always closes, and the edges themselves, which part
strings that touch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import shapely
import torch
from torch import Tensor, nn
from torch.nn import functional

from insugen import geometry
from insugen.devices import autocast
from insugen.geometry import Matrix, Outline, Size
from insugen.images import Pixels
from insugen.models.backbone import WEIGHT_DECAY, Encoder, Pyramid, conv_block, fine_tuning
from insugen.models.gan.base import Attempt, Painter, signed
from insugen.models.gan.config import OVERLAY_ZOOM, Config
from insugen.operators.builtin import resizing
from insugen.operators.effects import Plane, Warp
from insugen.operators.sample import Sample
from insugen.outlines.magenta import MAGENTA, draw
from insugen.outlines.painting import Painting
from insugen.training.task import warm_cosine

_STRIDE = 4
_WIDTH = 64
_EDGE_WEIGHT = 3  # edges are a few cells in a hundred
_LEAST_CELLS = 24  # at half the size that the network sees
_LEAST_SURE = 0.6  # a region's mean probability, below which it is not drawn


class Overlay(Painter):
    adversarial_weight = 0.02

    def __init__(self, config: Config, weights: str | Path | None) -> None:
        super().__init__(config)
        self.encoder = Encoder(config.architecture or "", (_STRIDE, 8, 16, 32), weights)
        self.pyramid = Pyramid(self.encoder.channels[1:], _WIDTH)
        self.context = conv_block(_WIDTH, _WIDTH, dilation=2)
        self.narrow = conv_block(_WIDTH, 24, 1)
        self.detail = conv_block(self.encoder.channels[0], 24, 1)
        self.head = nn.Sequential(conv_block(24, 24), last := nn.Conv2d(24, 2, 1))
        assert last.bias is not None
        nn.init.constant_(last.bias, -3)

    @property
    def canvas(self) -> Size:
        side = round(self.config.size * OVERLAY_ZOOM)
        return side, side

    def forward(self, pictures: Tensor) -> Tensor:
        """Logits of the fill and of the edges, at a quarter of the size."""
        fine, *coarse = self.encoder(pictures)
        features = self.pyramid(coarse)
        features = functional.interpolate(
            self.narrow(features + self.context(features)), scale_factor=2, mode="bilinear"
        )
        return self.head(features + self.detail(fine)).float()

    def targets(self, samples: Sequence[Sample]) -> dict[str, np.ndarray]:
        maps = []
        for sample in samples:
            fill, edges = np.zeros((2, *self.canvas), np.uint8)
            for instance in sample.instances:
                # fillPoly also paints the pixels that an edge touches.
                inner = instance.polygon.buffer(-0.4, join_style="mitre")
                rings = [
                    np.rint((ring - 0.5) * 16).astype(np.int32)
                    for ring in geometry.rings_of(inner)
                    if len(ring)
                ]
                cv2.fillPoly(fill, rings, 255, shift=4)
                cv2.polylines(edges, rings, True, 255, _STRIDE - 1, shift=4)
            maps.append(
                [
                    cv2.resize(m, None, fx=1 / _STRIDE, fy=1 / _STRIDE, interpolation=cv2.INTER_AREA)
                    for m in (fill, edges)
                ]
            )
        return {"maps": np.array(maps)}

    def attempt(self, batch: dict[str, Tensor]) -> Attempt:
        logits, truth = self(batch["pictures"]), batch["maps"] / 255
        found, weights = logits.sigmoid(), 1 + _EDGE_WEIGHT * truth[:, 1:]
        overlap = (2 * (found * truth).sum(dim=(0, 2, 3)) + 1) / (
            (found**2 + truth**2).sum(dim=(0, 2, 3)) + 1
        )
        losses = {
            "cells": 5 * functional.binary_cross_entropy_with_logits(logits, truth, weights),
            "overlap": (1 - overlap).mean(),
        }
        photo = signed(functional.avg_pool2d(batch["pictures"].float(), _STRIDE))
        return Attempt(photo, _stroked(photo, found[:, :1]), _stroked(photo, truth[:, :1]), losses)

    def optimizer(self) -> torch.optim.Optimizer:
        rate = self.config.learning_rate
        groups = fine_tuning(self, self.encoder, rate)
        return torch.optim.AdamW(groups, rate, weight_decay=WEIGHT_DECAY, fused=True)

    def learning_share(self, done: float) -> float:
        return warm_cosine(done)

    @torch.inference_mode()
    def paint(self, pixels: Pixels, square: bool) -> Painting:
        config, size = self.config, (pixels.shape[1], pixels.shape[0])
        seen = resizing(size, self.canvas, config.resize)
        with autocast(self.device):
            logits = self(torch.tensor(seen(Plane(pixels)), device=self.device).permute(2, 0, 1)[None])
        fill, edges = (
            functional.interpolate(logits, scale_factor=2, mode="bilinear")[0].sigmoid().cpu().numpy()
        )
        to_photo = cv2.invertAffineTransform(seen.matrix / (_STRIDE / 2))
        regions = list(_regions(fill, edges, to_photo, config.polygon))
        shown = resizing(size, (config.size,) * 2, config.resize) if square else Warp(geometry.IDENTITY, size)
        outlines = [
            geometry.clip(geometry.move_outline(o, shown.matrix), geometry.frame(shown.size))
            for o, _ in regions
        ]
        stroke = max(config.stroke, round(config.stroke * min(shown.size) / config.size))
        plain = shown(Plane(pixels))
        return Painting(draw(plain, [o for o in outlines if o.area], stroke), plain, shown.matrix, regions)


def _stroked(photo: Tensor, fill: Tensor) -> Tensor:
    """The photo with magenta along the fill's edge, in a way that passes gradients."""
    edge = fill + functional.max_pool2d(-fill, 3, 1, 1)
    return torch.lerp(photo, signed(photo.new_tensor(MAGENTA)).view(3, 1, 1), edge)


def _regions(
    fill: np.ndarray, edges: np.ndarray, to_photo: Matrix, polygon: str
) -> Iterator[tuple[Outline, float]]:
    """Each string's polygon in the photo's pixels, and how sure it is."""
    filled = fill > 0.5
    _, patches = cv2.connectedComponents(filled.view(np.uint8))
    count, cores, stats, _ = cv2.connectedComponentsWithStats(
        (filled & (edges < 0.5)).view(np.uint8), connectivity=4
    )
    large = np.append(False, stats[1:count, cv2.CC_STAT_AREA] >= _LEAST_CELLS)[cores.astype(int)]
    for patch in np.flatnonzero(np.bincount(patches.ravel())[1:] >= _LEAST_CELLS) + 1:
        own, owners = patches == patch, np.zeros_like(patches)
        if len(np.unique(cores[own & large])) > 1:  # each cell goes to the nearest core
            outside = (~(own & large)).view(np.uint8)
            owners = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_CCOMP)[
                1
            ]
        for owner in np.unique(owners[own]):
            region = own & (owners == owner)
            cells = np.count_nonzero(region)
            sure = float(fill[region].mean()) * min(1, cells / (10 * _LEAST_CELLS)) ** 0.1
            if sure >= _LEAST_SURE and cells >= _LEAST_CELLS:
                yield _polygon(region, to_photo, polygon), sure


def _polygon(region: np.ndarray, to_photo: Matrix, polygon: str) -> Outline:
    if polygon != "rectangle":
        outline = geometry.move_outline(
            shapely.simplify(geometry.trace(region.view(np.uint8)), 0.8), to_photo
        )
        return outline.convex_hull if polygon == "hull" else outline
    # The rectangle with the region's moments, which a bump on its side hardly changes.
    points = geometry.move_points(np.argwhere(region)[:, ::-1] + 0.5, to_photo)
    spreads, axes = np.linalg.eigh(np.cov(points.T) + to_photo[:, :2] @ to_photo[:, :2].T / 12)
    offsets = (points - points.mean(axis=0)) @ axes[:, 1]
    start, end = np.percentile(offsets, [1, 99]) + np.array([-0.01, 0.01]) * np.ptp(offsets)
    half = (3 * spreads[0]) ** 0.5
    return shapely.polygons(geometry.corners((-half, start, half, end)) @ axes.T + points.mean(axis=0))
