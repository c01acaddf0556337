"""Runs Python on the stand-in GPU: python -m tests.standin [--card a100] [--exact] -- ARGUMENTS"""

import argparse
import os
import sys

from tests.standin.launcher import CARDS, environment

parser = argparse.ArgumentParser(prog="python -m tests.standin", description=__doc__)
parser.add_argument("--card", choices=CARDS, default="h100")
parser.add_argument("--exact", action="store_true", help="compute every value; for tiny models")
parser.add_argument("arguments", nargs="+", help="what to give Python")
given = parser.parse_args()
os.execve(sys.executable, [sys.executable, *given.arguments], environment(given.card, exact=given.exact))
