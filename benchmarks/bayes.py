"""Effective draws per CPU second on the Florida study's Model 9, beside PyMC with nutpie.

    python benchmarks/bayes.py SURVEYS.csv [--pymc-python PYTHON]

Both sample the same posterior, with 4 chains of 400 and 1,000 draws and a target acceptance of 0.9.
PyMC holds numba back, so it may be given an interpreter of its own. Each contender is a whole
process, run after a short run that warms its compile cache.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FORMULA = (
    "Percent_Bleaching ~ Distance_to_Shore + Turbidity + Cyclone_Frequency + Windspeed + SSTA + TSA"
    " + TSA_DHW + gp(Date_Year, by=City_Town_Name) + t2(Longitude_Degrees, Latitude_Degrees)"
)


def with_reefgrid(surveys, folder, draws):
    import reefgrid as rg
    from reefgrid.models.terms import design_matrix

    table = rg.open_table(surveys)
    options = {"transform": "yeo_johnson", "boundaries": "clip", "validation": "none"}
    model = rg.fit(table, method="beta_regression", formula=FORMULA, draws=draws, **options)
    posterior, values = (
        model.fitted.estimator,
        {x.name: x.read(table, "") for x in model.predictors},
    )
    fractions = table.Percent_Bleaching.replace({0: 0.001, 1: 0.999}).to_numpy()
    rows = posterior.layout.rows(design_matrix(model.fitted.terms, values), fractions)
    np.savez(
        folder / "design.npz", dense=rows.dense.T, knot=rows.knots[0] + rows.shares[0], y=fractions
    )
    np.save(folder / "reefgrid.npy", posterior.chains.parameters[..., :-2])


def with_pymc(surveys, folder, draws):
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    design = np.load(folder / "design.npz")
    squares = np.subtract.outer(*[np.linspace(0, 1, 12)] * 2) ** 2
    with pm.Model() as model:
        sd, wiggle = pm.HalfCauchy("sd", 2, shape=5), pm.HalfCauchy("wiggle", 2, shape=3)
        length = pm.InverseGamma("length", 4.308447, 0.957567, shape=5)
        z, phi = pm.Normal("z", shape=(5, 12)), pm.Gamma("phi", 0.1, 0.1)
        kernels = [pt.exp(-squares / (2 * length[i] ** 2)) + 1e-8 * np.eye(12) for i in range(5)]
        years = pt.concatenate([sd[i] * pt.linalg.cholesky(kernels[i]) @ z[i] for i in range(5)])
        dense = pt.concatenate([
            wiggle[np.repeat(range(3), [9, 6, 6])] * pm.Normal("spline", shape=21),
            pm.Normal("plane", 0, 5, shape=3),
            pm.StudentT("intercept", nu=3, mu=0, sigma=2.5, shape=1),
            pm.Normal("fixed", 0, 5, shape=7),
        ])  # fmt: skip
        mean = pm.math.sigmoid(
            years[design["knot"].round().astype(int)] + pt.dot(design["dense"], dense)
        )
        pm.Beta("y", mean * phi, (1 - mean) * phi, observed=design["y"])
        pm.Deterministic("all", pt.concatenate([years, dense, sd, length, wiggle, phi[None]]))
    options = {"chains": 4, "tune": min(400, draws), "target_accept": 0.9, "progress_bar": False}
    trace = nutpie.sample(nutpie.compile_pymc_model(model), draws=draws, seed=0, **options)
    np.save(folder / "pymc.npy", trace.posterior["all"].to_numpy())


def race(surveys, pymc_python, folder):
    from arviz_stats.base import array_stats

    rates, means = {}, {}
    for name, python in (("reefgrid", sys.executable), ("pymc", pymc_python)):
        command = [python, __file__, surveys, "--contender", name, "--folder", folder, "--draws"]
        subprocess.run([*command, "50"], check=True, capture_output=True)
        before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        subprocess.run([*command, "1000"], check=True, capture_output=True)
        cpu, wall = (
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before,
            time.perf_counter() - started,
        )
        draws = np.load(folder / f"{name}.npy")
        ess, r_hat = (
            f(draws, chain_axis=0, draw_axis=1) for f in (array_stats.ess, array_stats.rhat)
        )
        rates[name], means[name] = (
            np.array([ess[84:92].min(), ess.min()]) / cpu,
            draws.mean(axis=(0, 1)),
        )
        print(
            f"{name:9} {wall:6.1f} s, {cpu:6.1f} CPU s, R-hat {r_hat.max():.3f}, least ESS "
            f"{ess[84:92].min():.0f} fixed, {ess.min():.0f} of all"
        )
    print(
        "ESS per CPU second: {:.1f} x on the fixed effects, {:.1f} x on all".format(
            *rates["reefgrid"] / rates["pymc"]
        )
    )
    apart = np.abs(means["reefgrid"] - means["pymc"]) / draws.std(axis=(0, 1))
    print(f"The means differ by at most {apart.max():.2f} posterior SDs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("surveys")
    parser.add_argument("--pymc-python", default=sys.executable)
    for hidden, kind in (("--contender", str), ("--folder", Path), ("--draws", int)):
        parser.add_argument(hidden, type=kind, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender:
        globals()[f"with_{options.contender}"](options.surveys, options.folder, options.draws)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            race(options.surveys, options.pymc_python, Path(scratch))
