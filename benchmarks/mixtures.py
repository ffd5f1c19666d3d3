"""Time the mixtures beside scikit-learn and mclust, in CPU time on one thread.

python -m benchmarks.mixtures [iteration|held-out|scaling|whole|cores ...]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.mixtures_data import print_header, print_row, shuffled_frames
from benchmarks.mixtures_peers import run_mclust
from harken_offline.mixtures import PAPER_MODELS, FiniteMixture, InfiniteMixture
from harken_offline.mixtures.chain import Chain
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.points import Points
from harken_offline.mixtures.priors import default_ridge, learn_prior

N_POINTS, N_COMPONENTS = 156_000, 20
# scikit-learn has only VII, EEE and VVV; the others are set beside its closest model.
CLOSEST_IN_SKLEARN = dict(
    zip(PAPER_MODELS, ["spherical"] * 2 + ["diag"] * 2 + ["tied"] * 2 + ["full"], strict=True)
)
MCLUST_ITERATION = """
for (name in c({names})) {{
  cpu <- function(n) system.time(me(x, name, z, control = steps(n)))[["user.self"]]
  n <- if (substr(name, 3, 3) == "I") 8 else 2
  say(name, (cpu(1 + n) - cpu(1)) / n)
}}
"""


def seconds(work: Callable[[], Any], repeats: int = 1, clock: Any = time.process_time) -> float:
    def once() -> float:
        start = clock()
        work()
        return clock() - start

    return min(once() for _ in range(repeats))


def iteration_s(make: Callable[..., Any], matrix: np.ndarray, count: int) -> float:
    """What each further iteration adds to a fit."""
    short, long = (
        seconds(partial(make(max_iter=n, tol=0, random_state=0).fit, matrix), 2)
        for n in (1, 1 + count)
    )
    return (long - short) / count


def sweep_s(name: str, matrix: np.ndarray, labels: np.ndarray, count: int) -> float:
    """A whole sweep, with its split and merge moves, each time from the same 20 clusters."""
    model = CovarianceModel(name, matrix.shape[1])
    points = Points(matrix, default_ridge(matrix), diagonal=model.diagonal)
    model = learn_prior(model, points.statistics(labels, N_COMPONENTS))

    chain = Chain(points, model, labels, np.random.default_rng(0))
    chain.reassign()
    labels, statistics = chain.labels, chain.statistics

    def sweeps() -> None:
        for _ in range(count):
            chain.labels, chain.statistics = labels, statistics
            chain.sweep()

    return seconds(sweeps, 2) / count


def start_labels(matrix: np.ndarray) -> np.ndarray:
    return FiniteMixture(N_COMPONENTS, random_state=0).fit_predict(matrix)


def iteration(frames: np.ndarray) -> None:
    matrix = frames[:N_POINTS]
    labels = start_labels(matrix)
    names = ", ".join(f'"{name}"' for name in PAPER_MODELS)
    mclust = run_mclust(MCLUST_ITERATION.format(names=names), matrix, labels)
    peer = partial(GaussianMixture, N_COMPONENTS, init_params="random_from_data")
    sklearn = {
        kind: iteration_s(partial(peer, covariance_type=kind), matrix, 5)
        for kind in set(CLOSEST_IN_SKLEARN.values())
    }
    print_header(
        "Model", "EM, ms", "scikit-learn, ms", "mclust, ms", "Speed-up", "Sweep, ms", "Sweep / EM"
    )
    for name, kind in CLOSEST_IN_SKLEARN.items():
        ours = iteration_s(partial(FiniteMixture, N_COMPONENTS, name), matrix, 20)
        sweep, peers = sweep_s(name, matrix, labels, 20), (sklearn[kind], mclust[name][0])
        print_row(
            name,
            f"{ours * 1e3:.1f}",
            f"{peers[0] * 1e3:.0f} ({kind})",
            f"{peers[1] * 1e3:.0f}",
            f"{min(peers) / ours:.1f}x",
            f"{sweep * 1e3:.1f}",
            f"{sweep / ours:.2f}",
        )


def held_out(frames: np.ndarray) -> None:
    """The target is what the variational mixture has reached at each of several iterations."""
    matrix, unseen = frames[:N_POINTS], frames[N_POINTS:]

    def curve(models: list[Any]) -> list[tuple[float, float]]:
        return [(seconds(partial(model.fit, matrix)), density(model)) for model in models]

    def density(model: Any) -> float:
        # The variational mixture's own score is an expected log density, which is lower.
        plain = GaussianMixture(len(model.weights_))
        plain.weights_, plain.means_ = model.weights_, model.means_
        plain.precisions_cholesky_ = np.linalg.cholesky(model.precisions_)
        return float(plain.score(unseen))

    gibbs = partial(InfiniteMixture, max_components=N_COMPONENTS, random_state=0)
    ours = curve([gibbs(n_sweeps=n) for n in (10, 15, 20, 30, 40, 60)])
    variational = BayesianGaussianMixture(
        n_components=N_COMPONENTS, tol=0, warm_start=True, random_state=0
    )
    print_header("Variational iterations", "Held-out log density", "Its s", "Gibbs, s", "Speed-up")
    done, spent = 0, 0.0
    for total in (10, 30, 100):
        ((more, target),) = curve([variational.set_params(max_iter=total - done)])
        done, spent = total, spent + more
        reached = min((cost for cost, score in ours if score >= target), default=np.nan)
        print_row(
            total, f"{target:.3f}", f"{spent:.1f}", f"{reached:.2f}", f"{spent / reached:.0f}x"
        )
    ((cost, score),) = curve([unbounded := InfiniteMixture(random_state=0)])
    print(f"\nUnbounded: {unbounded.n_components_} components, {score:.3f}, {cost:.1f} s")


def scaling(frames: np.ndarray) -> None:
    print_header("Points", "EM iteration, ms", "Sweep, ms")
    for n_points, count in ((N_POINTS // 10, 100), (N_POINTS, 20), (N_POINTS * 10, 4)):
        matrix = np.resize(frames[:N_POINTS], (n_points, frames.shape[1]))
        em = iteration_s(partial(FiniteMixture, N_COMPONENTS), matrix, count)
        sweep = sweep_s("VVV", matrix, start_labels(matrix), count)
        print_row(f"{n_points:,}", f"{em * 1e3:.1f}", f"{sweep * 1e3:.1f}")


def whole(frames: np.ndarray) -> None:
    """`fit` with default settings, initialisation included."""
    print_header("Data", "K", "Finite, ms", "scikit-learn, ms", "Speed-up", "Log density, gain")
    cases = [("frames", frames[:n], k) for n, k in ((2000, 8), (20_000, 10), (N_POINTS, 20))]
    shapes = [(300, 2, 3), (5000, 8, 10), (200_000, 3, 8), (50_000, 32, 12), (10_000, 128, 8)]
    cases += [("blobs", make_blobs(n, d, centers=k, random_state=0)[0], k) for n, d, k in shapes]
    for kind, matrix, size in cases:
        models = FiniteMixture(size, random_state=0), GaussianMixture(size, random_state=0)
        repeats = 5 if matrix.size < 100_000 else 1
        ours, theirs = (seconds(partial(model.fit, matrix), repeats) for model in models)
        print_row(
            f"{kind} {len(matrix):,} x {matrix.shape[1]}",
            size,
            f"{ours * 1e3:.1f}",
            f"{theirs * 1e3:.1f}",
            f"{theirs / ours:.1f}x",
            f"{models[0].score(matrix) - models[1].score(matrix):+.3f}",
        )
    print_header("Blobs", "K", "Infinite: s, K, ARI", "Variational, 20 components: s, K, ARI")
    for n_points, n_features, size in [(300, 2, 3), (5000, 8, 10), (30_000, 13, 12)]:
        matrix, truth = make_blobs(n_points, n_features, centers=size, random_state=1)
        cells = []
        for model in (InfiniteMixture(), BayesianGaussianMixture(n_components=20)):
            cost = seconds(partial(model.set_params(random_state=0).fit, matrix))
            labels = model.predict(matrix)
            cells.append(
                f"{cost:.2f}, {len(set(labels))}, {adjusted_rand_score(truth, labels):.3f}"
            )
        print_row(f"{n_points:,} x {n_features}", size, *cells)


def cores(frames: np.ndarray) -> None:
    """In wall time, so the machine must be otherwise idle."""
    print_header("Job", "One core, s", "All cores, s")
    gibbs = partial(InfiniteMixture, max_components=N_COMPONENTS, random_state=0)
    jobs = {
        "4 restarts on 156,000 points": (FiniteMixture(20, n_init=4, random_state=0), N_POINTS),
        "2 chains on 156,000 points": (gibbs(n_chains=2, n_sweeps=50), N_POINTS),
        "10 chains on 5,000 points": (gibbs(n_chains=10), 5000),
    }
    for title, (model, n_points) in jobs.items():
        times = [
            seconds(partial(model.set_params(n_jobs=n).fit, frames[:n_points]), 1, time.monotonic)
            for n in (1, -1)
        ]
        print_row(title, *(f"{value:.1f}" for value in times))


PARTS = {
    part.__name__.replace("_", "-"): part for part in (iteration, held_out, scaling, whole, cores)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    names, frames = parser.parse_args().parts or PARTS, shuffled_frames()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        for name in names:
            PARTS[name](frames)


if __name__ == "__main__":
    main()
