"""Ours beside the peers: one run at a time, and in batches."""

from statistics import median

from contenders import LANGGRAPH, OURS, PEERS, STORING_PEERS, confirm, private_bytes, start, warmed_up
from report import figure, in_turn, medians, ms, table, timed, verdict

_HEADER = ["Measure", OURS, *PEERS, "Ratio", "Target", "Result"]
_MODEL_SECONDS = 0.25
_WAL = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
_JOURNAL = "SELECT pid FROM pg_stat_activity WHERE application_name ~ ' journal ' AND datname = current_database()"


def _row(measure, figures, show, ratio, target, met):
    return [measure, *(show(figures[name]) for name in (OURS, *PEERS)), ratio, target, verdict(met)]


def _faster(measure, seconds, rivals, whom, target):
    ratio = min(seconds[name] for name in rivals) / seconds[OURS]
    return _row(measure, seconds, ms, f"{ratio:.1f}x", f"{target}x faster than {whom}", ratio >= target)


def _megabytes(size):
    return f"{figure(size / 1e6)} MB"


def _steady_rows(stage, db):
    with warmed_up(stage, db) as contenders:
        seconds, wal = ({name: [] for name in contenders} for _ in range(2))
        runs = 25
        for place, name in enumerate(in_turn(contenders, stage.size(12, 3))):
            before = db.postgres.value(_WAL)
            seconds[name] += contenders[name].each(range(place * runs, (place + 1) * runs))
            wal[name].append((db.postgres.value(_WAL) - before) / runs)
            confirm(contenders[name], runs)
        contenders[OURS].each([0])  # An idle journal is closed.
        journal = private_bytes(db.postgres.value(_JOURNAL))
        memory = {name: contender.memory() for name, contender in contenders.items()}
    seconds, wal = ({name: median(taken) for name, taken in samples.items()} for samples in (seconds, wal))

    yield _faster("Time per run, model answering at once", seconds, [LANGGRAPH], "LangGraph", 4)
    yield _faster("The same", seconds, PEERS, "the fastest peer", 2)
    share = memory[OURS] / min(memory[name] for name in PEERS)
    measure = f"Private memory added to a backend (its journal's backend holds {_megabytes(journal)})"
    yield _row(measure, memory, _megabytes, f"{share:.0%}", "at most 40% of the lightest peer", share <= 0.4)
    share = wal[OURS] / wal[LANGGRAPH]
    target = "at most a third of LangGraph"
    yield _row("WAL per run", wal, lambda size: f"{size / 1e3:.1f} KB", f"{share:.0%}", target, share <= 1 / 3)


def _single_rows(stage, db):
    def first_run(name):
        starting, contender = timed(start, name, stage, db)
        with contender:
            running, _ = timed(contender.each, [7])
            confirm(contender, 1)
        return starting + running

    yield from _steady_rows(stage, db)
    seconds = medians((OURS, *PEERS), stage.size(5, 1), first_run)
    yield _faster("First run on a new connection, or in a new process", seconds, PEERS, "the fastest peer", 4)


def single(stage):
    with stage.shop() as db:
        table("One run at a time", _HEADER, _single_rows(stage, db))


def _batch_rows(stage, contenders):
    def rates(runs, concurrency, rounds):
        def rate(name):
            seconds = contenders[name].batch(range(runs), concurrency)
            confirm(contenders[name], runs)
            return runs / seconds

        ideal = concurrency / (2 * _MODEL_SECONDS)
        measure = f"{runs:,} runs, 250 ms per model call, concurrency {concurrency} (ideal {ideal:.0f} runs/s)"
        return measure, medians(contenders, rounds, rate), ideal

    def per_second(rate):
        return f"{figure(rate)} runs/s"

    measure, found, ideal = rates(stage.size(1024, 64), 32, 1)
    share = found[OURS] / ideal
    yield _row(measure, found, per_second, f"{share:.0%}", "90% of the ideal rate", share >= 0.9)
    measure, found, _ = rates(stage.size(1024, 256), 256, stage.size(3, 1))
    ratio = found[OURS] / max(found[name] for name in STORING_PEERS)
    yield _row(measure, found, per_second, f"{ratio:.1f}x", "3x the best peer that stores history", ratio >= 3)


def batch(stage):
    with stage.shop() as db, warmed_up(stage, db) as contenders, stage.model_delay(_MODEL_SECONDS):
        table("Batches", _HEADER, _batch_rows(stage, contenders))
