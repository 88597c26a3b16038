"""The small public tables that scikit-learn ships."""

import pandas as pd

from pl_qtsne.errors import InputError

LABELS = {"iris": "species", "wine": "cultivar", "breast_cancer": "diagnosis", "digits": "digit"}
"""The name of each data set, and of its label column."""


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """The features and the class names of a data set."""
    import sklearn.datasets  # slow to import, and not needed for a user's own file

    if name not in LABELS:
        raise InputError(f"name must be one of {', '.join(LABELS)}, but it is {name!r}.")
    data = getattr(sklearn.datasets, f"load_{name}")(as_frame=True)
    return data.data, pd.Series(data.target_names[data.target], name=LABELS[name]).astype(str)
