"""Translate BirdNET V2.4's TensorFlow Lite graphs to ONNX. Importing alone needs this package."""
