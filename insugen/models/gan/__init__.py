"""InsulatorGAN, the overlay generator, and their trainer. Only `config` does not import torch."""
