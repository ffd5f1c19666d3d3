"""`harken devices`: the microphones that `listen` can use."""

import argparse
import subprocess

from harken.audio import microphone
from harken.errors import HarkenError

_PATIENCE_S = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Listen to one with any words of its name: harken listen 'mic:USB Audio'"


def run(arguments: argparse.Namespace) -> int:
    try:
        child = subprocess.run(
            microphone.COMMAND, capture_output=True, text=True, timeout=_PATIENCE_S, check=False
        )
    except subprocess.TimeoutExpired:
        raise HarkenError(f"the sound system gave no answer in {_PATIENCE_S} s") from None
    if child.returncode:
        raise HarkenError(child.stderr.strip() or microphone.CRASHED)
    print(child.stdout, end="")
    return 0
