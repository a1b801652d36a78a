"""The one place that imports onnxruntime, since its telemetry must be turned off first."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from insugen.errors import DataError


def onnx_network(source: Path | bytes, threads: int) -> Callable[[np.ndarray], Sequence[np.ndarray]]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it crawls on busy cores
    try:
        # From bytes, since a graph that is read from a path may name other files to load.
        graph = source if isinstance(source, bytes) else source.read_bytes()
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception:  # onnxruntime's errors share no base class
        raise DataError(f"{source if isinstance(source, Path) else 'The ONNX graph'} is damaged.") from None
    return lambda pictures: session.run(None, {"pictures": pictures})
