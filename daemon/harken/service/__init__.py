"""The daemon: wires sources through the pipeline to outputs, and keeps them running."""
