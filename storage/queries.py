"""Questions to a store, in plain xarray: python storage/queries.py [STORE METHOD]

They need scores that were kept at every rotation.
"""

import sys
from pathlib import Path

import xarray as xr

store, method = sys.argv[1:] or (Path(__file__).with_name("format-1.zarr"), "codes")
scores = xr.open_zarr(store, group=f"{method}/scores", consolidated=False)
metrics = xr.open_zarr(store, group=f"{method}/metrics", consolidated=False)
# The scores stay lazy, but xarray groups and indexes only by labels that are in memory.
scores = scores.assign_coords({name: label.compute() for name, label in scores.coords.items()})

print("One probe against everything:")
print(scores.best.isel(probe=0).to_series().sort_values().head())

genuine = (scores.probe_subject == scores.reference_subject) & (scores.probe != scores.reference)
print("\nThe mean genuine distance of each subject:")
print(scores.best.where(genuine).mean("reference").groupby("probe_subject").mean().to_series())

print("\nThe mean genuine distance at each rotation:")
print(scores.score.where(genuine).mean(["probe", "reference"]).to_series())

print("\nThe probes that are not identified at rank 1:")
ranks = metrics.probe_rank.to_series()
print(ranks[ranks > 1])

print("\nEach probe's first candidate:")
first = metrics.candidate_index.isel(candidate=0).compute()
print(scores.reference_subject.isel(reference=first).astype(object).where(first >= 0).to_series().head())
