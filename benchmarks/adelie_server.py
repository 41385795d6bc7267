"""Measure the jobs that ``adelie_client`` sends. This runs in adelie's environment."""

import pickle
import sys

from benchmarks.adelie_client import PROTOCOL
from benchmarks.measure import measure_here

if __name__ == "__main__":
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    while sys.stdin.buffer.peek():
        pickle.dump(measure_here(*pickle.load(sys.stdin.buffer)), replies, PROTOCOL)
        replies.flush()
