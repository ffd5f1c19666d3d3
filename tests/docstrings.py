"""Hold the docstring of a public function or class to its code."""

import doctest
import inspect
import re


def assert_documented(subject):
    """Every parameter must head an entry under `Parameters`, in NumPy's style."""
    section = inspect.getdoc(subject).partition("Parameters\n----------\n")[2].split("\n\n")[0]
    headings = [line.partition(" : ")[0] for line in section.splitlines() if line[0] != " "]
    assert set(re.findall(r"\w+", " ".join(headings))) == set(inspect.signature(subject).parameters)


def run_example(subject, names, replacements=None):
    """Run the docstring's example with these global `names`, and compare what it prints."""
    text = subject.__doc__
    for old, new in (replacements or {}).items():
        text = text.replace(old, new)
    example = doctest.DocTestParser().get_doctest(text, dict(names), subject.__name__, None, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert result.attempted and not result.failed, "".join(report)
