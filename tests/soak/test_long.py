import os

import pytest

from support import clusters
from support.soak import Soak


@pytest.mark.timeout(3600)
def test_ten_thousand_runs_on_sixteen_connections(programs, model):
    with clusters.private_shop(programs, model) as db:
        soak = Soak(db, model, runs=10_000, seed=int(os.environ.get("SEED", "2")))
        soak.run(connections=16)
    assert len(soak.returned) >= 10_000
