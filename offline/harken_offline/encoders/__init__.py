"""Learned convolutions that turn frames into features."""
