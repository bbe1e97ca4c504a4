"""The fastest Hamming tile that this processor has.

Codes are cut into nibbles, each of two pairs of bits: its bits 0 and 2, and 1 and 3. The distance between
pairs p and r is 2 e + parity(r) - parity(p), where the *excess* e is 0 or 1. The parities are summed once
for each code, so a tile adds up only the excesses.

`add_places(probes, references, runs, sums, (first, last))` takes addresses. It reads `runs` x RUN places, at
most PIECE: for each, one `probe_word` of GROUP probes and LANES of `reference_byte`, where NOTHING adds
nothing. From the `first` call to the `last`, `sums` is the tile's own; then it holds uint16 (GROUP x LANES).
"""

from physid_dask.kernels.hamming import matrices, shuffles
from physid_dask.kernels.target import BIT_MATRICES

_tile = matrices if BIT_MATRICES else shuffles
GROUP = 8
LANES, NOTHING, PIECE, RUN = _tile.LANES, _tile.NOTHING, _tile.PIECE, _tile.RUN
add_places, probe_word, reference_byte = _tile.add_places, _tile.probe_word, _tile.reference_byte
