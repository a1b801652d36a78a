"""Settings for downloads from the Hugging Face hub. Importing this module needs an extra."""

from huggingface_hub import constants

_DAY = 86_400


def bound_timeouts() -> None:
    """Sites behind a mirror set HF_HUB_ETAG_TIMEOUT to years, on which the hub's HTTP client overflows."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY)
