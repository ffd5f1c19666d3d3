"""What runs on a desk: training, evaluation and discovery."""
