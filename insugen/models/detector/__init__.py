"""The two detectors. Only their networks, in `oriented` and `faster_rcnn`, import torch."""
