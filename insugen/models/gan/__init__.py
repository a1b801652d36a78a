"""InsulatorGAN and the overlay generator. Only `networks` and `overlay` import torch."""
