"""Taking samples in turn, and printing them as Markdown."""

import time
from statistics import median


def timed(action, *arguments):
    started = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - started, result


def in_turn(names, rounds):
    """Each name once a round, and a different one first each time, so that a noisy spell falls on all alike."""
    names = list(names)
    for turn in range(rounds):
        first = turn % len(names)
        yield from names[first:] + names[:first]


def medians(names, rounds, sample):
    samples = {name: [] for name in names}
    for name in in_turn(names, rounds):
        samples[name].append(sample(name))
    return {name: median(taken) for name, taken in samples.items()}


def figure(number):
    return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


def ms(seconds):
    return f"{figure(seconds * 1000)} ms"


def verdict(met):
    return "met" if met else "**missed**"


def table(title, header, rows):
    """Prints each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
