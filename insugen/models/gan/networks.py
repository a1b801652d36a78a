"""InsulatorGAN's networks, as in the paper's Tables 1 and 2. Pictures are (batch, 3, h, w) in -1..1."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from insugen.models.gan.config import GanConfig


def signed(pictures: Tensor) -> Tensor:
    return pictures / 127.5 - 1


def _normalised(convolution: nn.Conv2d | nn.ConvTranspose2d, slope: float = 0) -> nn.Sequential:
    # One group a channel is instance normalisation.
    norm = nn.GroupNorm(convolution.out_channels, convolution.out_channels, affine=False)
    return nn.Sequential(convolution, norm, nn.LeakyReLU(slope))


def initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, 0, 0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class UNet(nn.Module):
    """Skips are added, not stacked, which keeps every layer's channels as the table gives them."""

    def __init__(self, inputs: int, width: int, residuals: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(5)]
        self.stem = _normalised(nn.Conv2d(inputs, width, 7, padding=3, bias=False))
        self.down = nn.ModuleList(
            _normalised(nn.Conv2d(a, b, 3, 2, 1, bias=False)) for a, b in pairwise(widths)
        )
        self.residuals = nn.ModuleList(
            _normalised(nn.Conv2d(widths[-1], widths[-1], 3, padding=1, bias=False)) for _ in range(residuals)
        )
        self.up = nn.ModuleList(
            _normalised(nn.ConvTranspose2d(a, b, 3, 2, 1, 1, bias=False)) for a, b in pairwise(widths[::-1])
        )
        self.output = nn.Conv2d(width, 3, 7, padding=3)

    def encode(self, pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
        features, skips = self.stem(pictures), []
        for layer in self.down:
            skips.append(features)
            features = layer(features)
        for layer in self.residuals:
            features = features + layer(features)
        return features, skips

    def decode(self, features: Tensor, skips: list[Tensor]) -> Tensor:
        """`features` may hold several samples of each picture, one whole batch after another."""
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            features = (layer(features).unflatten(0, (-1, len(skip))) + skip).flatten(0, 1)
        return torch.tanh(self.output(features))

    def forward(self, pictures: Tensor) -> Tensor:
        return self.decode(*self.encode(pictures))


@dataclass
class Generated:
    picture: Tensor
    coarse: list[Tensor]  # the earlier stages' pictures, each half the size of the next
    samples: Tensor | None  # (samples * batch, 3, h, w)


class Generator(nn.Module):
    """Coarse stages, the Monte Carlo search with its attention, and the fine stage."""

    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        self.samples = config.samples
        guided = [stage > 0 for stage in range(config.stages)]
        guided[-1] |= config.samples > 0
        self.stages = nn.ModuleList(
            UNet(6 if guide else 3, config.width, config.residuals) for guide in guided
        )
        if self.samples:  # a convolution for each sample
            self.attention = nn.Conv2d(3 * self.samples, self.samples, 3, padding=1, groups=self.samples)
        initialise(self)

    def forward(self, photo: Tensor, noise: torch.Generator | None = None) -> Generated:
        coarse: list[Tensor] = []
        for number, stage in enumerate(self.stages[:-1]):
            small = functional.avg_pool2d(photo, 2 ** (len(self.stages) - 1 - number))
            coarse.append(stage(torch.cat([small, _doubled(coarse[-1])], 1) if coarse else small))
        fine, guide, samples = self.stages[-1], _doubled(coarse[-1]) if coarse else photo, None
        assert isinstance(fine, UNet)
        if self.samples:
            features, skips = fine.encode(torch.cat([photo, guide], 1))
            features = features.repeat(self.samples, 1, 1, 1)
            samples = fine.decode(
                features + torch.randn(features.shape, generator=noise, device=photo.device), skips
            )
            by_picture = samples.unflatten(0, (self.samples, -1)).transpose(0, 1)
            weights = self.attention(by_picture.flatten(1, 2)).softmax(dim=1)
            guide = (by_picture * weights[:, :, None]).sum(dim=1)
        return Generated(
            fine(torch.cat([photo, guide], 1) if coarse or self.samples else photo), coarse, samples
        )


class InsulatorGan(nn.Module):
    """The paper's generator as it is used: on uint8 pictures, with the same noise each time."""

    outputs = ("drawn",)

    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        self.generator = Generator(config)

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        noise = torch.Generator(pictures.device).manual_seed(0)
        return ((self.generator(signed(pictures), noise).picture + 1) * 127.5,)


def _doubled(picture: Tensor) -> Tensor:
    return functional.interpolate(picture, scale_factor=2, mode="bilinear")


class Discriminators(nn.Module):
    """A shared stem, then one copy of Table 2 for each level, at full, half, quarter... size."""

    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        widths = [config.discriminator_width * 2**level for level in range(4)]
        self.stem = nn.Conv2d(6, 3, 3, padding=1)
        self.levels = nn.ModuleList(
            nn.Sequential(
                nn.Sequential(nn.Conv2d(3, widths[0], 4, 2, 1), nn.LeakyReLU(0.2)),
                *(_normalised(nn.Conv2d(a, b, 4, 2, 1, bias=False), 0.2) for a, b in pairwise(widths)),
                nn.Conv2d(widths[-1], 1, 1),  # the linear layer, at each position: a mean would miss a stroke
            )
            for _ in range(config.levels)
        )
        initialise(self)

    def forward(self, photo: Tensor, picture: Tensor) -> list[list[Tensor]]:
        """For each level, every layer's features. The last are the logits that `picture` is real."""
        shared, levels = self.stem(torch.cat([photo, picture], 1)), []
        for number, level in enumerate(self.levels):
            features = [functional.avg_pool2d(shared, 2**number) if number else shared]
            for layer in level.children():
                features.append(layer(features[-1]))
            levels.append(features[1:])
        return levels
