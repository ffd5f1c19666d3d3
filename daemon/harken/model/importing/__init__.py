"""Wrap someone else's network, labels and range model as a species part.

A `ValueError` from here says what is wrong with the network.
"""
