"""Small runs of the simulations that the docs report."""

import pandas as pd

from benchmarks import after_search, simulations


def test_optimism_is_2p_over_n_for_least_squares_and_more_for_a_search():
    fixed, searched = (row for _, row in simulations.optimism(draws=120).iterrows())
    assert abs(fixed["optimism"] - 0.42) < 3 * fixed["optimism_se"] < 0.06
    assert searched["optimism"] > searched["2p/n"] + 5 * searched["optimism_se"]


def test_confirm_keeps_its_level_on_noise_where_naive_tests_do_not():
    rates = simulations.rejections(sets=120)["rate"]
    assert 0.02 < rates["confirm"] < 0.08
    assert rates["naive"] > 0.25


def test_a_search_of_noise_looks_useful_only_if_it_is_not_repeated():
    errors = simulations.noise_error(sets=20)["mean"]
    assert errors["terms held fixed"] < errors["intercept only"] < errors["search repeated"]


def test_nested_intervals_are_wider_and_miss_less_often():
    records = (simulations.coverage_record(simulations.least_squares, i, 10) for i in range(80))
    means = simulations.means_and_errors(records)["mean"]
    assert means["nested misses"] < min(means["naive misses"], 0.2)
    assert 1.1 < means["width ratio"] < 1.8


def test_results_after_a_search_keep_their_levels_where_naive_ones_do_not():
    cases = [
        after_search.scenario("step", family, i)
        for family in after_search.RESPONSES
        for i in range(50)
    ]
    records = pd.DataFrame(map(after_search.record, cases))
    rates = {name: after_search.rate(records, name)[0] for name in after_search.COVERAGE}
    assert (
        min(rates["interval"], rates["band"], rates["prediction"])
        > 92
        > rates["naive interval"] + 4
    )
    assert rates["null"] < 10 < rates["naive null"] / 2
