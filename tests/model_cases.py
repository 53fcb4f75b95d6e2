"""What the tests of models share."""

import pandas as pd

GLM = {"method": "glm", "response": "present", "predictors": ["a", "b"]}


def cells_of(maps):
    return pd.DataFrame({name: each.to_numpy().ravel() for name, each in maps.items()})
