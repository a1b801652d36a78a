"""InsulatorGAN's networks, as in the paper's Tables 1 and 2. Pictures are (batch, 3, h, w) in -1..1."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from insugen.models.gan.config import GanConfig

_SKIP_RANGE = 0.98  # keeps black and white finite before the tanh
_FAINT_START = 0.05


def signed(pictures: Tensor) -> Tensor:
    return pictures / 127.5 - 1


class _InstanceNorm(nn.Module):
    """Torch's own gives up channels last. For one picture, its batch norm is ten times as fast on a CPU."""

    def forward(self, features: Tensor) -> Tensor:
        if len(features) == 1:
            return functional.batch_norm(features, None, None, training=True)
        return functional.group_norm(features, features.shape[1])


class _ToColours(nn.Conv2d):
    """A 7x7 convolution to three channels. So few leave a CPU half idle, so it paints 2x2 at once."""

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, 3, 7, padding=3)

    def forward(self, features: Tensor) -> Tensor:
        assert self.bias is not None
        shifted = [functional.pad(self.weight, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)]
        weight, bias = torch.stack(shifted, 1).flatten(0, 1), self.bias.repeat_interleave(4)
        return functional.pixel_shuffle(functional.conv2d(features, weight, bias, 2, 3), 2)


def _normalised(convolution: nn.Conv2d | nn.ConvTranspose2d, slope: float = 0) -> nn.Sequential:
    return nn.Sequential(convolution, _InstanceNorm(), nn.LeakyReLU(slope, inplace=True))


def initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, 0, 0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class UNet(nn.Module):
    """Skips are added, not stacked, which keeps every layer's channels as the table gives them."""

    def __init__(self, inputs: int, config: GanConfig) -> None:
        super().__init__()
        width, residuals, self._photo_skip = config.width, config.residuals, config.quick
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
        self.output = _ToColours(width)

    def encode(self, pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
        features, skips = self.stem(pictures), [pictures[:, :3]]
        for layer in self.down:
            skips.append(features)
            features = layer(features)
        for layer in self.residuals:
            features = features + layer(features)
        return features, skips

    def decode(self, features: Tensor, skips: list[Tensor]) -> Tensor:
        """`features` may hold several samples of each picture, one whole batch after another."""
        photo, *skips = skips
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            features = _added(layer(features), skip)
        colours = self.output(features)
        return torch.tanh(_added(colours, torch.atanh(_SKIP_RANGE * photo)) if self._photo_skip else colours)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.decode(*self.encode(pictures))


def _added(samples: Tensor, skip: Tensor) -> Tensor:
    if len(samples) == len(skip):
        return samples + skip
    return (samples.unflatten(0, (-1, len(skip))) + skip).flatten(0, 1)


@dataclass
class Generated:
    picture: Tensor
    coarse: list[Tensor]  # the earlier stages' pictures, each half the size of the next
    samples: Tensor | None  # those of the search that carry gradients, one whole batch after another


class Generator(nn.Module):
    """Coarse stages, the Monte Carlo search with its attention, and the fine stage."""

    def __init__(self, config: GanConfig) -> None:
        super().__init__()
        self.samples, self._one_gradient = config.samples, config.quick
        guided = [stage > 0 for stage in range(config.stages)]
        guided[-1] |= config.samples > 0
        self.stages = nn.ModuleList(UNet(6 if guide else 3, config) for guide in guided)
        if self.samples:  # a convolution for each sample
            self.attention = nn.Conv2d(3 * self.samples, self.samples, 3, padding=1, groups=self.samples)
        initialise(self)
        for stage in self.stages if config.quick else ():  # or each would hand the next a spoilt photo
            assert isinstance(stage, UNet)
            stage.output.weight.data *= _FAINT_START

    def forward(self, photo: Tensor, noise: torch.Generator | None = None) -> Generated:
        coarse: list[Tensor] = []
        for number, stage in enumerate(self.stages[:-1]):
            small = functional.avg_pool2d(photo, 2 ** (len(self.stages) - 1 - number))
            coarse.append(stage(torch.cat([small, _doubled(coarse[-1])], 1) if coarse else small))
        fine, guide, samples = self.stages[-1], _doubled(coarse[-1]) if coarse else photo, None
        assert isinstance(fine, UNet)
        if self.samples:
            every, samples = self._search(fine, torch.cat([photo, guide], 1), noise)
            weights = self.attention(torch.cat(every, 1)).softmax(dim=1)
            guide = sum(sample * weight for sample, weight in zip(every, weights.split(1, 1), strict=True))
        return Generated(
            fine(torch.cat([photo, guide], 1) if coarse or self.samples else photo), coarse, samples
        )

    def _search(
        self, fine: UNet, pictures: Tensor, noise: torch.Generator | None
    ) -> tuple[Sequence[Tensor], Tensor]:
        """Every sample, and as one batch those that carry gradients."""
        features, skips = fine.encode(pictures)
        shape = (self.samples * len(features), *features.shape[1:])
        draws = torch.randn(shape, generator=noise, device=features.device)
        if not self._one_gradient:
            samples = fine.decode(_added(draws, features), skips)
            return samples.chunk(self.samples), samples
        # The backward pass is most of a step. Through one sample at random, it is right on average.
        chosen, every = int(torch.randint(self.samples, ())) if self.training else 0, []
        for number, draw in enumerate(draws.chunk(self.samples)):
            with torch.set_grad_enabled(number == chosen and torch.is_grad_enabled()):
                every.append(fine.decode(features + draw, skips))
        traced = every[chosen]
        if traced.requires_grad:  # in the blend, it stands for all of them
            every[chosen] = torch.lerp(traced.detach(), traced, self.samples)
        return every, traced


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
