"""The three learners of the bird paper, and their ensemble."""
