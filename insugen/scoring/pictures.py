"""How alike two pictures are, and two sets of pictures, as InsulatorGAN's paper scores them."""

import cv2
import numpy as np

from insugen.images import Pixels

_IDENTICAL = 100.0  # decibels, in place of infinity


def likeness(generated: Pixels, target: Pixels) -> dict[str, float]:
    from skimage.metrics import structural_similarity

    pair = generated.astype(np.float32), target.astype(np.float32)
    error = float(np.abs(_slopes(pair[0]) - _slopes(pair[1])).mean())
    return {
        "SSIM": float(structural_similarity(*pair, channel_axis=2, data_range=255)),
        "PSNR": min(cv2.PSNR(generated, target), _IDENTICAL),
        "SD": min(10 * float(np.log10(255**2 / max(error, 1e-20))), _IDENTICAL),  # sharpness difference
    }


def _slopes(pixels: np.ndarray) -> np.ndarray:
    return np.abs(np.diff(pixels, axis=0))[:, 1:] + np.abs(np.diff(pixels, axis=1))[1:]


def inception_score(probabilities: np.ndarray) -> float:
    """From a classifier's (pictures, classes) output, in one split."""
    own = probabilities.astype(float).clip(1e-12)
    return float(np.exp((own * np.log(own / own.mean(axis=0))).sum(axis=1).mean()))


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Between the Gaussians of two (pictures, features) sets, of at least two pictures each."""
    means = [features.mean(axis=0, dtype=float) for features in (first, second)]
    # A covariance is R'R, so the trace of the root of their product is the nuclear norm of R1 R2'.
    a, b = (
        np.asarray(np.linalg.qr((f - mean) / (len(f) - 1) ** 0.5, mode="r"))
        for f, mean in zip((first, second), means, strict=True)
    )
    spread = (a**2).sum() + (b**2).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")
    return max(0.0, float(((means[0] - means[1]) ** 2).sum() + spread))
