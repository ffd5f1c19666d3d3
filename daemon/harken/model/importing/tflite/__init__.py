"""Translate BirdNET V2.4's TensorFlow Lite graphs to ONNX. Only importing a model needs this."""
