"""Acoustic wildlife monitoring: species rankings and online clusters over ZeroMQ."""

import os

# onnxruntime reports to its maker unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
