"""Tables in which each patient has several visits that differ a little."""

import numpy as np
import pandas as pd


def visits(patients=160, each=6, noise=0.03, columns=10, seed=0):
    """The features, the patient of each row, its label and its site."""
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(patients, columns))
    ill = traits[:, 0] + rng.normal(size=patients) > 0
    who = rng.permutation(np.repeat(np.arange(patients), each))
    frame = pd.DataFrame(traits[who] + rng.normal(0, noise, (len(who), columns))).add_prefix("x")
    return frame, who, ill[who], who % 2
