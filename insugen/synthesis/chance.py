"""Random draws that numpy's generator lacks, or makes slowly."""

import math
from collections.abc import Sequence

from numpy.random import Generator


def pick[T](random: Generator, choices: Sequence[T], weights: Sequence[float] | None = None) -> T:
    if weights is None:
        return choices[int(random.random() * len(choices))]
    left = random.random() * sum(weights)
    for choice, weight in zip(choices, weights, strict=True):
        left -= weight
        if left < 0:
            return choice
    return choices[-1]


def log_uniform(random: Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def sign(random: Generator) -> int:
    return pick(random, (-1, 1))
