"""Association rules."""

import re

import numpy as np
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


def test_skewed_columns_are_cut_into_thirds(surveys):
    table = surveys.assign(a=np.exp(4 * surveys.a).mask(surveys.index == 0, np.inf), one=1)
    rules = rg.association_rules(table, columns=["a", "one"])
    assert_allclose(rules.support, [1 / 3] * 3, atol=0.02)
