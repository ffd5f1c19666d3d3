"""From a store to a survey that can be handed over."""
