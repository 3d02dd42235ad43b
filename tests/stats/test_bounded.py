import numpy as np
import pytest

from deceptray.stats import bounded_interval, exact_interval


@pytest.mark.parametrize(("count", "total"), [(0, 1), (0, 20), (3, 20), (20, 20), (150, 400)])
def test_for_zeros_and_ones_it_is_clopper_and_pearsons(count, total):
    assert bounded_interval(np.arange(total) < count) == pytest.approx(exact_interval(count, total))


def test_it_is_close_to_the_bayesian_bootstrap_that_it_stands_for():
    rng = np.random.default_rng(0)
    values = 2 * rng.beta(0.5, 3, 40) - 1
    weights = rng.dirichlet(np.ones(41), 20_000)
    drawn = np.quantile(weights @ np.r_[values, -1], 0.025), np.quantile(weights @ np.r_[values, 1], 0.975)
    assert bounded_interval(values, least=-1) == pytest.approx(drawn, abs=0.015)
