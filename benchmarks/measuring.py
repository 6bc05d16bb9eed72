"""Timing and memory, for every benchmark."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def best_times(jobs, rounds=5):
    """Each job's best time. The jobs take turns, so that a busy moment hits all alike."""
    times = [[seconds(job) for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, map(min, zip(*times))))


def peak_megabytes():
    """This process's peak resident memory (Linux only)."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
