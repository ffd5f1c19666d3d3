"""Whether the intervals of the Check page cover what they claim, by simulation.

python -m benchmarks.validation [N_SURVEYS [LEAST_SCORE]]
"""

import sys

import numpy as np

from tests.survey.simulation import CURVES, simulate


def main(n_surveys: float = 500, least_score: float = 0.1) -> None:
    random = np.random.default_rng(3)
    print("| True curve | Answers | Threshold covered | Precision covered | True precision |")
    for curve in CURVES:
        for n_answers in (30, 100, 400):
            outcomes = [
                simulate(curve, n_answers, random, least_score=least_score)
                for _ in range(int(n_surveys))
            ]
            threshold, precision = np.mean([each[:2] for each in outcomes], axis=0)
            reached = np.median([each.true_precision for each in outcomes if each.true_precision])
            print(f"| {curve} | {n_answers} | {threshold:.1%} | {precision:.1%} | {reached:.2f} |")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
