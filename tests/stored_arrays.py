"""Reads an .npz file and closes it. One left open warns in whichever test the garbage collector next runs."""

import numpy as np


def arrays_in(path):
    with np.load(path, allow_pickle=False) as stored:
        return dict(stored)
