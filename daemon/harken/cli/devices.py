"""`harken devices`: the microphones that `listen` can use."""

import argparse

from harken.audio.microphone import list_microphones
from harken.errors import HarkenError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Listen to one with any words of its name: harken listen 'mic:USB Audio'"


def run(arguments: argparse.Namespace) -> int:
    microphones = list_microphones()
    if not microphones:
        raise HarkenError("no microphone found; is one plugged in, and are you in the audio group?")
    for each in microphones:
        default = ", the default" if each.is_default else ""
        print(f"mic:{each.name}  ({each.channels} channel(s) at {each.rate_hz} Hz{default})")
    return 0
