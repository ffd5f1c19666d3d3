"""From a new class's held-out regression to its probability and threshold."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import mannwhitneyu

from harken.arrays import Booleans, Doubles
from harken_offline.extension.examples import MIN_NO_ANSWERS, LabelledWindows
from harken_offline.heads.thresholds import choose_thresholds

# A class's evidence is asinh(regression / KNEE): linear below this, and logarithmic above it.
KNEE = 0.1
# The prior slope and bias of the log odds on the evidence: a regression of 0.4 is even odds.
USUAL_CALIBRATION = np.array([3.3, -7.0])
_CALIBRATION_SD = np.array([1.0, 3.0])  # the prior's standard deviations of those two
# A class with fewer groups of examples than the first, among at least the second many other clips,
# gets a threshold no higher than the best other clip's evidence plus `_MARGIN`.
_FEW_GROUPS, _MANY_OTHERS = 8, 100
_MARGIN = 0.1
# A search gives too few answers to count mistakes on, so its class's threshold is a formula:
# scale * (mean regression of its yes answers * a high quantile of all other clips') ** power.
# The scale and the power were fitted on 22 classes of NIPS4B.
_SEARCHED_SCALE, _SEARCHED_POWER, _OTHERS_QUANTILE = 1.2, 0.4, 0.95
# The quantile is held within these. Beyond them it shows only that the store holds few other
# sounds, or that the class is common among them.
_OTHERS_LIMITS = (0.1, 0.35)
_MAX_P_VALUE = 0.02  # of the Mann-Whitney test that the yes answers rank above the no answers


def calibrate(
    evidence: Doubles, targets: Booleans, windows: LabelledWindows
) -> tuple[float, float, Doubles]:
    """Slope, bias and thresholds from held-out evidence, judging each clip by its best window."""
    firsts = np.unique(windows.clip, return_index=True)[1]
    evidence, targets = np.maximum.reduceat(evidence, firsts), np.maximum.reduceat(targets, firsts)
    groups, is_noise = windows.group[firsts], windows.is_noise[firsts]
    # A class heard in one group only was unknown to the fit that left this group out.
    was_learnt = np.array([len(set(groups[column])) > 1 for column in targets.T])
    counts = was_learnt | ~targets

    def cost(line: Doubles) -> float:
        odds = line[0] * evidence + line[1]
        loss = ((np.logaddexp(0, odds) - targets * odds) * counts).sum() * was_learnt.any()
        return loss + np.square((line - USUAL_CALIBRATION) / _CALIBRATION_SD).sum() / 2

    slope, bias = minimize(cost, USUAL_CALIBRATION, bounds=[(0.5, None), (None, -2)]).x
    scores = expit(slope * evidence + bias)
    thresholds = choose_thresholds(
        scores[~is_noise],
        (targets & counts)[~is_noise],
        is_empty=(windows.is_checked[firsts] & ~targets.any(axis=1))[~is_noise],
        noise_scores=np.vstack([scores[is_noise], np.full(len(was_learnt), expit(bias))]),
    )
    # A few examples say little about how low the class can score, so go by the other sounds.
    n_groups = np.array([len(set(groups[column])) for column in targets.T])
    is_scarce = (n_groups < _FEW_GROUPS) & ((~targets).sum(axis=0) >= _MANY_OTHERS)
    over_others = expit(slope * (np.where(targets, 0, evidence).max(axis=0) + _MARGIN) + bias)
    return (
        float(slope),
        float(bias),
        np.where(is_scarce, np.minimum(thresholds, over_others.round(3)), thresholds),
    )


def judge_searched(evidence: Doubles, windows: LabelledWindows, column: int) -> tuple[float, bool]:
    """The evidence that a class from a search needs, and whether it then works.

    `evidence` is held out, for each window. Each clip is judged by its best one.
    """
    firsts = np.unique(windows.clip, return_index=True)[1]
    evidence, is_noise = np.maximum.reduceat(evidence, firsts), windows.is_noise[firsts]
    is_yes = np.maximum.reduceat(windows.present[:, column], firsts)
    is_no = np.maximum.reduceat(windows.known[:, column], firsts) & ~is_yes & ~is_noise
    regression = KNEE * np.sinh(evidence)
    rest = regression[~is_yes & ~is_noise]
    others = np.clip(np.quantile(rest, _OTHERS_QUANTILE) if len(rest) else 0, *_OTHERS_LIMITS)
    own = max(regression[is_yes].mean(), others)
    least = np.arcsinh(_SEARCHED_SCALE * (own * others) ** _SEARCHED_POWER / KNEE)
    least = max(least, evidence[is_noise].max(initial=0) + _MARGIN)
    yes, no = evidence[is_yes], evidence[is_no]
    if len(no) < MIN_NO_ANSWERS:  # too few to test against
        return float(least), bool(yes.max() >= least)
    tells_apart = mannwhitneyu(yes, no, alternative="greater").pvalue <= _MAX_P_VALUE
    return float(least), bool(tells_apart and np.mean(yes >= least) > np.mean(no >= least))
