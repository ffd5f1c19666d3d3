"""Find the kinds of sound in unlabelled audio, and make the cluster part of a model from them."""
