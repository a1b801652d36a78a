"""Networks, and model folders loaded and run. Nothing here knows of training."""
