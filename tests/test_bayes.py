"""Bayesian beta regression: its density, its draws and its maps."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import reefgrid as rg
from reefgrid.models.bayes import sampling
from reefgrid.models.bayes.smooths import Process
from reefgrid.models.methods import beta_regression
from reefgrid_kernels import beta
from synthetic import degrees, raster, streamed, tiles_of

QUICK = {
    "method": "beta_regression",
    "validation": "none",
    "chains": 2,
    "warmup": 200,
    "draws": 500,
}
TRUTH = {"heat": 0.5, "zone[slope]": -0.4, "phi": 20, "cutpoint of 0": -3, "cutpoint of 1": 2.5}


def trend(year, coast):
    return np.where(coast == "north", 0.7 * np.sin(year - 2010), 0.1 * (year - 2014))


def relief(lon, lat):
    return 0.5 * np.sin(3 * (lon - 145)) * np.cos(3 * (lat + 14))


def simulated(count=900, seed=0):
    """Synthetic percentages from an ordered beta, with real zeros and hundreds."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "lon": rng.uniform(145, 146, count),
            "lat": rng.uniform(-15, -14, count),
            "year": rng.integers(2010, 2019, count),
            "coast": rng.choice(["north", "south"], count),
            "zone": rng.choice(["flat", "slope"], count),
            "heat": rng.normal(1, 1.5, count),
            "noise": rng.normal(size=count),
        }
    )
    link = (
        -1
        + 0.5 * table.heat
        - 0.4 * (table.zone == "slope")
        + trend(table.year, table.coast)
        + relief(table.lon, table.lat)
    )
    mean, luck = special.expit(link), link + rng.logistic(size=count)
    cover = np.where(luck < -3, 0, np.where(luck > 2.5, 1, rng.beta(20 * mean, 20 * (1 - mean))))
    expected = (
        special.expit(link - 2.5) + (special.expit(link + 3) - special.expit(link - 2.5)) * mean
    )
    return table.assign(cover=100 * cover, expected=100 * expected)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    simulated().to_csv(path := tmp_path_factory.mktemp("surveys") / "surveys.csv", index=False)
    return rg.open_table(path, time=None)


@pytest.fixture(scope="module")
def model(table):
    formula = "cover ~ heat + zone + gp(year, by=coast) + t2(lon, lat)"
    return rg.fit(table, **QUICK | {"chains": 4, "draws": 750}, formula=formula, transform="none")


def target_for(table, monkeypatch, **options):
    class Found(Exception):
        pass

    def stop(target, *_):
        raise Found(target)

    monkeypatch.setattr(beta_regression.sampling, "sample", stop)
    with pytest.raises(Found) as found:
        rg.fit(table, **QUICK, **options)
    return found.value.args[0]


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "cover ~ heat"},
        {"formula": "cover ~ zone + gp(year, by=coast) + t2(lon, lat)", "boundaries": "clip"},
        {
            "formula": "max(cover, 1) ~ gp(heat) + gp(year, by=zone)",
            "priors": {"sd": "exponential(1)", "length_scale": "lognormal(-1, 1)"},
        },
        {
            "formula": "min(cover, 99) ~ heat + t2(lon, lat)",
            "priors": {"heat": "student_t(4, 1, 0.1)", "phi": "normal(0, 50)"},
        },
    ],
)
def test_the_gradient_matches_finite_differences(table, monkeypatch, options):
    target = target_for(table[:200], monkeypatch, **options)
    density = target.density()
    point = target.start + np.random.default_rng(0).normal(0, 0.3, target.start.size)
    differences = [
        (density(point + x)[0] - density(point - x)[0]) / 2e-4 for x in 1e-4 * np.eye(point.size)
    ]
    assert_allclose(density(point)[1], differences, atol=2e-4, rtol=1e-5)


def test_the_density_is_the_plain_posterior_times_the_jacobian(table, monkeypatch):
    rows = table[:60].assign(year=table.year[:60] % 3, cover=np.append([0, 100], table.cover[2:60]))
    target = target_for(rows, monkeypatch, formula="cover ~ heat + gp(year)", transform="none")
    density = target.density()
    y = rows.cover.to_numpy() / 100
    apart = []
    for seed in range(3):
        point = target.start + np.random.default_rng(seed).normal(0, 0.4, target.start.size)
        value, _, (*process, intercept, slope, sd, length, phi, low, high) = density(point)
        link = (
            np.array(process)[rows.year]
            + intercept
            + slope * (rows.heat - rows.heat.mean()).to_numpy()
        )
        mean, over_low, over_high = special.expit([link, link - low, link - high])
        inside = (over_low - over_high) * stats.beta.pdf(y, mean * phi, (1 - mean) * phi)
        covariance = sd**2 * np.exp(
            -(np.subtract.outer(*[np.arange(3) / 2] * 2) ** 2) / (2 * length**2)
        )
        plain = np.log(np.where(y == 0, 1 - over_low, np.where(y == 1, over_high, inside))).sum()
        plain += stats.multivariate_normal.logpdf(process, cov=covariance)
        plain += stats.t.logpdf(intercept, 3, 0, 2.5)
        plain += stats.norm.logpdf([slope, low, high], 0, 5).sum()
        plain += stats.halfcauchy.logpdf(sd, 0, 2)
        plain += stats.invgamma.logpdf(length, 4.308447, scale=0.957567)
        plain += stats.gamma.logpdf(phi, 0.1, scale=10)
        jacobian = [
            (density(point + x)[2] - density(point - x)[2]) / 2e-6
            for x in 1e-6 * np.eye(point.size)
        ]
        apart.append(value - plain - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(apart) < 1e-5


@settings(max_examples=50)
@given(link=st.floats(-12, 12), y=st.floats(1e-6, 1 - 1e-6), phi=st.floats(0.01, 1e4))
def test_the_likelihood_equals_scipys(link, y, phi):
    response = np.array([[np.log(y)], [np.log1p(-y)], [0], [0]])
    found = beta.likelihood(
        np.array([link]), response, phi, -beta.NO_CUT, beta.NO_CUT, np.empty(1)
    )[0]
    assert found == pytest.approx(
        stats.beta.logpdf(y, phi * special.expit(link), phi * special.expit(-link)),
        rel=1e-9,
        abs=1e-9,
    )


def test_known_parameters_are_recovered(model, table):
    found = model.parameters.set_index("term").loc[list(TRUTH)]
    assert (np.abs(found.estimate - list(TRUTH.values())) < 3 * found.std_error).all()
    assert (found.std_error < [0.02, 0.05, 1.5, 0.2, 0.2]).all()
    assert model.coefficients.term.tolist() == ["intercept", "heat", "zone[slope]"]
    lower, upper = (rg.predict(model, table, output=x).prediction for x in ("lower", "upper"))
    assert table.expected.between(lower, upper).mean() > 0.88 and (upper - lower).mean() < 10
    assert model.predictive_checks.p_value.between(0.02, 0.98).all()
    assert model.metrics.max_r_hat[0] < 1.02
    for coast, rows in model.trends.groupby("group"):
        assert np.corrcoef(rows["mean"], trend(rows.value, coast))[0, 1] > 0.97


def test_with_flat_priors_it_agrees_with_rs_betareg(data, reference):
    r = json.loads((reference / "betareg.json").read_text())
    table = rg.open_table(data / "surveys/florida_frrp.csv")
    model = rg.fit(
        table,
        **QUICK | {"draws": 3000},
        response="Percent_Bleaching",
        predictors=r["terms"][1:],
        boundaries="clip",
    )
    errors = np.array([*r["standard_errors"], r["phi_standard_error"]])
    theirs = [*r["coefficients"], r["phi"]]
    assert (np.abs(model.parameters.estimate - theirs) < 0.15 * errors).all()
    assert_allclose(model.parameters.std_error, errors, rtol=0.15)
    assert model.metrics.looic[0] == pytest.approx(r["aic"], abs=4)


def test_maps_are_summaries_of_the_draws(table):
    model = rg.fit(table, **QUICK, formula="cover ~ heat", transform="none")
    rg.write({"m.rgm": model})
    posterior, heat = model.fitted.estimator, np.linspace(-2, 5, 300).reshape(15, 20)
    intercept, slope, phi, low, high = posterior.draws
    link = intercept + slope * (heat[..., None] - table.heat.mean())
    mean, over_low, over_high = special.expit([link, link - low, link - high])
    means = 100 * (over_high + (over_low - over_high) * mean)
    surveys = (
        over_high + (over_low - over_high) * stats.beta.sf(0.3, mean * phi, (1 - mean) * phi)
    )[..., ::5]
    for options, expected, tolerance in [
        ({}, means.mean(axis=2), 1e-4),
        ({"output": "sd"}, means.std(axis=2), 1e-4),
        ({"output": "lower", "interval": 0.8}, np.quantile(means, 0.1, axis=2), 1e-4),
        ({"output": "upper"}, np.quantile(means, 0.975, axis=2), 1e-4),
        ({"output": "exceedance", "threshold": 30}, (means > 30).mean(axis=2), 0.0011),
        ({"output": "survey_exceedance", "threshold": 30}, surveys.mean(axis=2), 1e-5),
    ]:
        mapped = rg.predict(rg.load_model("m.rgm"), {"heat": raster(heat)}, **options)
        assert_allclose(mapped, expected, atol=tolerance)
        with tiles_of(37):
            assert_array_equal(streamed(mapped), mapped)


def test_the_spatial_effect_is_mapped_from_each_cells_own_place(model):
    grid = degrees(np.where(np.eye(20), np.nan, 1), dx=0.05)
    rg.write({"m.rgm": model})
    effect = rg.predict(rg.load_model("m.rgm"), output="effect", like=grid)
    truth = relief(grid.x, grid.y).T * grid
    assert_array_equal(effect.isnull(), grid.isnull())
    assert float((effect - truth).std()) < 0.25 * float(truth.std())
    inputs = {"heat": 1, "zone": "flat", "year": 2012, "coast": "north"}
    cell = pd.DataFrame(inputs | {"lon": [145.075], "lat": [-14.025]})
    assert rg.predict(model, inputs, like=grid)[0, 1] == pytest.approx(
        rg.predict(model, cell).prediction[0], abs=1e-3
    )


def test_trends_move_every_term_of_their_predictors(table):
    model = rg.fit(table[:300], **QUICK, formula="cover ~ year * coast + gp(year, by=coast)")
    for trends in (model.trends, model.common_trends):
        same = pd.DataFrame({"year": trends.value, "coast": trends.group})
        assert_allclose(trends["mean"], rg.predict(model, same).prediction, rtol=1e-5)


def test_a_process_is_less_sure_between_and_beyond_its_knots():
    process, count = Process.of("gp", 0, np.array([0.0, 1, 4]), 0), 4000
    effects, ones = np.tile([[1.0], [0], [-1]], count), np.ones((1, count))
    paths, grid = process.paths(effects, 2 * ones, 0.3 * ones), process.grid
    own, cross = (
        4 * np.exp(-(np.subtract.outer(x, process.knots) ** 2) / 0.18)
        for x in (process.knots, grid)
    )
    assert_allclose(paths.mean(axis=1), cross @ np.linalg.solve(own, effects[:, 0]), atol=0.1)
    assert_allclose(
        paths.var(axis=1),
        4 - (cross * np.linalg.solve(own, cross.T).T).sum(axis=1),
        rtol=0.1,
        atol=1e-6,
    )


def test_leave_one_out_is_close_to_refitting(table):
    rows = table[table.cover.between(1, 99)][:25]
    options = QUICK | {"formula": "cover ~ heat", "transform": "none", "draws": 2000}
    found = rg.fit(rows, **options).pointwise
    worst = found.p_loo.argmax()
    others, row = rows.drop(rows.index[worst]), rows.iloc[worst]
    intercept, slope, phi, *_ = rg.fit(others, **options).fitted.estimator.draws
    mean = special.expit(intercept + slope * (row.heat - others.heat.mean()))
    exact = np.log(stats.beta.pdf(row.cover / 100, mean * phi, (1 - mean) * phi).mean())
    assert found.elpd_loo[worst] == pytest.approx(exact, abs=found.p_loo[worst] / 2)


def test_ties_are_called_ties_and_weak_terms_are_dropped(table):
    models = {
        x: rg.fit(table[:400], **QUICK, formula=f"cover ~ {x}")
        for x in ("zone", "heat + zone", "heat + zone + noise")
    }
    compared = rg.compare_models(models)
    assert compared.verdict.tolist() == ["best", "tied with the best", "worse"]
    assert_allclose(compared.looic - compared.looic[0], -2 * compared.elpd_diff)
    refined = rg.fit(table[:400], **QUICK, formula="cover ~ heat + zone + noise", select="backward")
    steps, noise = refined.selection, models["heat + zone + noise"].coefficients.iloc[-1]
    assert refined.names == ["heat", "zone"] and steps.removed.tolist() == ["", "noise", "zone"]
    assert steps.accepted.tolist() == [True, True, False]
    assert steps.bayes_factor[1] == pytest.approx(
        stats.norm.pdf(0, noise.estimate, noise.std_error) / stats.norm.pdf(0, 0, 5)
    )
    clipped = rg.fit(table[:400], **QUICK, formula="cover ~ heat", boundaries="clip")
    with pytest.raises(rg.InputError, match="same rows, response and `boundaries`"):
        rg.compare_models(models | {"clipped": clipped})


@pytest.mark.parametrize(("count", "converged"), [(0, True), (7, False)])
def test_divergences_are_counted_and_reported(table, caplog, monkeypatch, count, converged):
    wait = sampling._wait

    def plant(*arguments):
        trace = wait(*arguments)
        flags = trace.sample_stats["diverging"].data
        flags.flat = np.arange(flags.size) < count
        return trace

    monkeypatch.setattr(sampling, "_wait", plant)
    caplog.set_level("INFO", "reefgrid")
    metrics = rg.fit(table[:60], **QUICK | {"formula": "cover ~ heat", "draws": 2000}).metrics
    assert (metrics.divergences[0], metrics.converged[0]) == (count, converged)
    assert f" {count} divergences" in caplog.text


def test_a_row_that_sways_the_fit_has_a_high_pareto_k(table, caplog):
    caplog.set_level("INFO", "reefgrid")
    rows = table.query("0 < cover < 100")[:60].reset_index(drop=True)
    options = QUICK | {"formula": "cover ~ heat"}
    assert rg.fit(rows, **options).metrics.high_pareto_k[0] == 0
    rows.loc[0, ["heat", "cover"]] = 30, 1
    metrics = rg.fit(rows, **options).metrics
    assert metrics.high_pareto_k[0] == 1 and metrics.max_pareto_k[0] > 0.7
    assert "1 row(s) have a Pareto k over 0.7" in caplog.text


def test_it_is_validated_by_blocks_and_says_when_it_has_not_converged(table, caplog):
    options = {
        "method": "beta_regression",
        "formula": "cover / 100 ~ heat",
        "draws": 50,
        "priors": {"heat": "normal(-1, 0.001)"},
    }
    model = rg.fit(table[:200], **options)
    assert "km blocks" in model.metrics.scored_on[0] and not model.metrics.converged[0]
    assert "has NOT CONVERGED" in caplog.text
    assert model.coefficients.estimate[1] == pytest.approx(-1, abs=0.01)
    with rg.resources(workers=1):
        assert rg.fit(table[:200], **options).fingerprint == model.fingerprint
    rehearsed = rg.fit.operation.call({"data": table, **options}, rehearse=True)
    assert set(rehearsed.parts) == set(model.parts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "cover - 1 ~ heat"}, "must be from 0 to 100, but holds -"),
        ({"formula": "cover / 90 ~ heat"}, "small percentages, or fractions with a fault"),
        ({"formula": "cover > 5 ~ heat"}, "use `method: glm`"),
        ({"formula": "cover ~ heat:gp(year)"}, "cannot be in a product"),
        ({"formula": "cover ~ gp(zone)"}, "is a category"),
        ({"formula": "cover ~ t2(lon)"}, "the smooths are"),
        ({"priors": {"fixed": "gamma(1, 1)"}}, "must be one of normal"),
        ({"priors": {"heat": "half_normal(0, 1)"}}, "must be one of normal"),
        ({"formula": "cover ~ gp(wild)"}, "a tenth of its range"),
        ({"formula": "cover ~ t2(lon_180, lat)"}, "jumps at 180"),
        ({"priors": {"Heat": "normal(0, 1)"}}, "Did you mean 'heat'"),
        ({"select": "aicc"}, "is for a beta_regression, which has no other"),
        ({"method": "glm", "formula": "cover ~ gp(year)"}, "needs `method: beta_regression`"),
    ],
)
def test_bad_fits_are_refused(table, options, message):
    table = table.assign(wild=[500, *table.heat[1:]], lon_180=(table.lon + 214.5) % 360 - 180)
    with pytest.raises(rg.InputError, match=message):
        rg.fit(table, **QUICK | {"formula": "cover ~ heat"} | options)


@pytest.mark.skipif(
    not os.environ.get("REEFGRID_STUDIES"), reason="takes minutes; run `make studies`"
)
@pytest.mark.timeout(900)
def test_the_florida_study_is_reproduced(data, reference):
    rg.run(
        Path(__file__).parents[1] / "catalogs/florida.yaml", vars={"data": data, "out": Path.cwd()}
    )
    published = np.array([
        [-1.5876, 0.1005, -0.0784, -0.0524, -0.0466, -0.0573, 0.1313, 0.0885],
        [0.2392, 0.0339, 0.0247, 0.0260, 0.0214, 0.0267, 0.0299, 0.0232],
    ])  # fmt: skip
    estimates = pd.read_csv("coefficients.csv").estimate
    assert (np.abs(estimates - published[0]) <= 0.3 * published[1]).all()
    compared = pd.read_csv("model_comparison.csv")
    assert compared.model.tolist() == [f"model_{number}" for number in range(6, 0, -1)]
    assert_allclose(
        compared.looic[::-1], pd.read_csv(reference / "florida_published_loo.csv").looic, atol=5
    )
    assert max(compared.max_r_hat.max(), pd.read_csv("metrics.csv").max_r_hat[0]) <= 1.01
    assert set(pd.read_csv("refinement.csv").removed[1:4]) == {"ClimSST", "Exposure", "Depth_m"}
    ours = pd.read_csv("county_trends_at_mean_place.csv")
    published_trends = pd.read_csv(reference / "florida_published_county_trends.csv")
    for county, theirs in published_trends.groupby("City_Town_Name"):
        own = ours[ours.group == county]
        medians = np.interp(theirs.Date_Year, own.value, own["median"])
        assert np.corrcoef(medians, theirs.estimate__)[0, 1] > 0.99
        assert (np.abs(medians - theirs.estimate__) < 0.3 * theirs.se__).all()
