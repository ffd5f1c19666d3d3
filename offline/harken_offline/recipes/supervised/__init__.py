"""The recipe that trains its encoder on hours of labelled audio; see docs/methods/supervised.md."""
