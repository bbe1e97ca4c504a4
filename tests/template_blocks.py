import numpy as np


def stacked(templates):
    return {name: np.stack([template[name] for template in templates]) for name in templates[0]}


def block_of(method, samples):
    """The samples' templates, as `compare` takes them."""
    return stacked([method.extract(sample) for sample in samples])
