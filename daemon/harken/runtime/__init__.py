"""ONNX and LiteRT graphs, and the threads, devices and batches in which they run."""
