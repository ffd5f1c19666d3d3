"""mclust, called through Rscript, for the benchmarks and the tests that compare with it."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

_PRELUDE = """
suppressMessages(library(mclust))
table <- matrix(readBin("{path}", "double", {size}), nrow = {rows}, byrow = TRUE)
x <- table[, -1]
z <- unmap(table[, 1])
steps <- function(n) emControl(itmax = c(n, 1000), tol = c(0, 1e-8))
say <- function(name, values) cat(name, sprintf("%.17g", values), "\\n")
"""


def run_mclust(script: str, matrix: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Run R with the data `x` and the starting partition `z`; return what it passed to `say`."""
    table = np.column_stack([labels, matrix]).astype(np.float64)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table"
        table.tofile(path)
        prelude = _PRELUDE.format(path=path.as_posix(), size=table.size, rows=len(table))
        output = subprocess.check_output(["Rscript", "-"], input=prelude + script, text=True)
    lines = (line.split() for line in output.splitlines())
    return {name: np.array(values, dtype=np.float64) for name, *values in lines}
