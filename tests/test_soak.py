"""The short form of `make soak`."""

from support.soak import Soak


def test_history_stays_true_under_random_faults(private_shop, model):
    soak = Soak(private_shop, model, runs=600, seed=1)
    soak.run(connections=4)
    assert soak.outcomes["57014"] and soak.outcomes["DA001"]
