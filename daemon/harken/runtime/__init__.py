"""ONNX and LiteRT graphs, and the sessions that run them."""
