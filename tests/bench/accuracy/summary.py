"""The marks as Markdown, with their uncertainty."""

import json
import math
from collections import defaultdict
from statistics import mean, median

from report import figure, table

from data_agent.evaluation.scoring import NO_QUERY

OURS = "ours"
Z = 1.96


def read(path):
    """Each contender's marks, by question."""
    marks = defaultdict(dict)
    for mark in map(json.loads, path.read_text().splitlines()):
        marks[mark["contender"]][mark["id"]] = mark
    return marks


def _right(marks):
    return {mark["id"] for mark in marks if mark["outcome"] == "right"}


def _score(marks):
    """With Wilson's 95% interval."""
    right, count = len(_right(marks)), len(marks)
    middle, half = right + Z**2 / 2, Z * math.sqrt(right * (count - right) / count + Z**2 / 4)
    low, high = (abs(bound) / (count + Z**2) for bound in (middle - half, middle + half))
    return f"{right} of {count}: {right / count:.0%} ({low:.0%} to {high:.0%})"


def _row(who, marks, databases):
    return [
        who,
        _score(marks),
        *(str(len(_right(mark for mark in marks if mark["db"] == name))) for name in databases),
        str(sum(not mark["sql"] or mark["reason"] == NO_QUERY for mark in marks)),
        *(figure(mean(mark[key] for mark in marks)) for key in ("model_calls", "input_tokens", "output_tokens")),
        figure(median(mark["seconds"] for mark in marks)),
    ]


def show(everyone, ids):
    taken = {who: found for who, marks in everyone.items() if (found := [marks[id] for id in ids & marks.keys()])}
    databases = sorted({mark["db"] for marks in taken.values() for mark in marks})
    header = ["", "Right (95% interval)", *databases, "No query ran", "Calls", "Tokens in", "Out", "Median seconds"]
    table("Accuracy", header, (_row(who, marks, databases) for who, marks in taken.items()))
    for who in sorted(taken.keys() - {OURS}) if OURS in taken else ():
        shared = everyone[OURS].keys() & everyone[who].keys()
        ours, theirs = (_right(taken[each]) & shared for each in (OURS, who))
        won, lost = len(ours - theirs), len(theirs - ours)
        chance = min(1, 2 * sum(math.comb(won + lost, k) for k in range(min(won, lost) + 1)) / 2 ** (won + lost))
        print(f"\nOnly ours is right on {won}, and only {who} on {lost}: p = {chance:.2g} by the sign test.")
