"""The second look's batches, each a pure function of its number."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from numpy.random import Generator

from insugen.models.detector.config import SecondLookConfig
from insugen.synthesis import Style
from insugen.synthesis.chance import pick
from insugen.training.strip_patches import Patch, Patches, rendered_patch
from insugen.training.strip_windows import Window, window_of
from insugen.training.task import Batch

_BATCH_ROWS = 1024  # of all a batch's windows together, so that a step costs the same at any height
_USES, _RECENT = 3, 256  # a render costs as much as learning from it, so each is used again soon after
# Shares of the windows. Fewer are rendered where there are defects that only real strings show.
_RENDERED, _RENDERED_BESIDE_DEFECTS, _FALSE_ALARMS, _BACKGROUNDS = 0.5, 0.125, 0.14, 0.04
_DEFECTIVE = 0.3  # of the real strings, drawn evenly from each class of defect, however rare it is
_FEW = 30  # patches, under which they are drawn less often, or they would be learnt by heart


class StripBatches:
    """Strings are rendered in `style`, if there is one."""

    def __init__(self, patches: Patches, config: SecondLookConfig, style: Style | None, seed: int) -> None:
        self._patches, self._config, self._style, self._seed = patches, config, style, seed % 2**63
        labelled = sorted({defect.label for patch in patches.strings for defect in patch.defects})
        gap = style.gap_class if style else None
        self._unlabelled = None if gap in labelled else gap
        rendered = 0 if not style else _RENDERED_BESIDE_DEFECTS if set(labelled) - {gap} else _RENDERED
        self._size = _BATCH_ROWS // config.height
        self._rendered = round(rendered * self._size)

        real = 1 - rendered - _FALSE_ALARMS - _BACKGROUNDS
        kinds = [(patches.false_alarms, _FALSE_ALARMS), (patches.backgrounds, _BACKGROUNDS)]
        for name in labelled:
            defective = [p for p in patches.strings if any(defect.label == name for defect in p.defects)]
            kinds.append((defective, real * _DEFECTIVE / len(labelled)))
        self._kinds = [kind for kind, _ in kinds if kind] + [patches.strings]
        self._weights = [share * min(1, len(kind) / _FEW) for kind, share in kinds if kind]
        self._weights.append(1 - rendered - sum(self._weights))

    def __call__(self, number: int) -> Batch:
        random = np.random.default_rng((self._seed, 0, number))
        windows = [
            window_of(self._patch(number, slot, random), self._config, self._unlabelled, random)
            for slot in range(self._size)
        ]
        batch = dict(zip(Window._fields, map(np.stack, zip(*windows, strict=True)), strict=True))
        return batch | {"pictures": batch["pictures"].transpose(0, 3, 1, 2)}

    def _patch(self, number: int, slot: int, random: Generator) -> Patch:
        if slot < self._rendered or not self._patches.strings:
            return self._render(number * self._rendered // _USES + int(random.integers(_RECENT)))
        return pick(random, pick(random, self._kinds, self._weights))

    @cached_property  # made in each worker, since a cache cannot be sent
    def _render(self) -> Callable[[int], Patch]:
        return lru_cache(2 * _RECENT)(self._rendered_patch)

    def _rendered_patch(self, number: int) -> Patch:
        assert self._style
        random = np.random.default_rng((self._seed, 1, number))
        return rendered_patch(random, self._style, self._patches.backgrounds, self._config)
