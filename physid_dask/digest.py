"""Fingerprints of content, which decide what can be reused."""

import hashlib
import json
from typing import Any

import numpy as np

DIGEST_LENGTH = 32


def digest(*parts: Any) -> str:
    """128 bits of SHA-256, in hex, over bytes, arrays and anything that JSON can hold."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype.str}{part.shape}".encode())
            part = part.tobytes()
        elif not isinstance(part, bytes):
            part = json.dumps(part, sort_keys=True).encode()
        state.update(len(part).to_bytes(8, "little"))
        state.update(part)
    return state.hexdigest()[:DIGEST_LENGTH]
