"""Association rules."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import reefgrid as rg


def test_association_rules_equal_counting(surveys):
    rules = rg.association_rules(
        surveys, columns=["a", "cover", "severity"], by="zone", min_confidence=0.7
    )
    assert len(rules) > 20 and set(rules.zone) == set(surveys.zone)
    for rule in rules.to_dict("records"):
        part = surveys[surveys.zone == rule["zone"]]
        given, outcome = (
            part.eval(re.sub(r"= ([A-Z]\w+)", r"== '\1'", rule[x])) for x in ("if", "then")
        )
        confidence = outcome[given].mean()
        expected = (given & outcome).mean(), confidence, confidence / outcome.mean()
        assert (rule["support"], rule["confidence"], rule["lift"]) == pytest.approx(expected)


@pytest.mark.parametrize("max_items", [2, 4])
def test_the_rules_are_all_that_mlxtend_finds(max_items):
    mlxtend = pytest.importorskip("mlxtend.frequent_patterns")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(["p", "q", None], (403, 5), p=[0.6, 0.3, 0.1]))
    table.columns = list("abcde")
    options = {"min_support": 0.03, "min_confidence": 0.55, "max_items": max_items}
    ours = rg.association_rules(table, columns=list(table), **options)
    common = mlxtend.apriori(pd.get_dummies(table, prefix_sep=" = "), 0.03, True, max_items)
    theirs = mlxtend.association_rules(common, min_threshold=0.55 - 1e-12)
    expected = {
        (" and ".join(sorted(rule.antecedents)), *rule.consequents): rule.lift
        for rule in theirs.itertuples()
        if len(rule.consequents) == 1
    }
    assert len(expected) > 20
    assert ours.set_index(["if", "then"]).lift.to_dict() == pytest.approx(expected)


def test_skewed_columns_are_cut_into_thirds(surveys):
    table = surveys.assign(a=np.exp(4 * surveys.a).mask(surveys.index == 0, np.inf), one=1)
    rules = rg.association_rules(table, columns=["a", "one"])
    assert_allclose(rules.support, [1 / 3] * 3, atol=0.02)
