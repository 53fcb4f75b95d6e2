"""Saying in the log how a new model did, and what it is if that can be read."""

import logging

from reefgrid.models.design import Pipeline
from reefgrid.models.model import BINARY, Model

logger = logging.getLogger(__name__)

_MOST_RULES = 32


def announce(model: Model) -> None:
    if model.outcome == "cluster":
        logger.info(
            "k-means finds %d clusters in %d rows.", len(model.classes), model.settings["rows"]
        )
        return
    results = model.results
    lines = [_headline(model)]
    lines += [f"{key} = {results[key]:g}" for key in ("alpha", "beta") if key in results]
    if "selection" in results and isinstance(model.fitted, Pipeline):
        kept = ", ".join(term.name for term in model.fitted.terms)
        lines.append(f"Kept: {kept or 'no term, since none helps'}.")
    lines += results.get("equation", "").splitlines()
    lines += _rules(model)[:_MOST_RULES]
    logger.info("%s", "\n  ".join(lines))
    if model.method == "beta_regression":
        from reefgrid.models.bayes.describing import announce_health

        announce_health(model.response, model.settings, results["metrics"])


def _headline(model: Model) -> str:
    first = {key: column[0] for key, column in model.results["metrics"].items()}
    if model.outcome in BINARY:
        labels = {"auc": "AUC", "tss": "TSS"}
    else:
        labels = {"accuracy": "accuracy", "kappa": "kappa", "r2": "R²"}
    scores = [
        f"{label} {first[key]:z.2f}" for key, label in labels.items() if first.get(key) is not None
    ]
    opening = f"Fitted {model.method} to '{model.response}' on {model.settings['rows']} rows"
    return f"{opening}: {', '.join(scores)} ({first['scored_on']})."


def _rules(model: Model) -> list[str]:
    if "rules" not in model.results:
        return []
    rules = model.results["rules"]
    return [
        f"If {rule}: {prediction if isinstance(prediction, str) else format(prediction, '.4g')}"
        for rule, prediction in zip(rules["rule"], rules["prediction"], strict=True)
    ]
