"""SegNet-Basic (Badrinarayanan, Kendall and Cipolla), which tells an object from its background."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from physid_dask.errors import import_extra

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")
safetensors = import_extra("safetensors.torch", "torch")

DEPTH, KERNEL = 4, 7
BATCH = 4
LEARNING_RATE = 4e-3


class SegNet(torch.nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()

        def block(inputs: int) -> torch.nn.Module:
            convolution = torch.nn.Conv2d(inputs, channels, KERNEL, padding="same", bias=False)
            return torch.nn.Sequential(convolution, torch.nn.BatchNorm2d(channels))

        self.encoders = torch.nn.ModuleList(map(block, [3] + [channels] * (DEPTH - 1)))
        self.decoders = torch.nn.ModuleList(map(block, [channels] * DEPTH))
        self.classifier = torch.nn.Conv2d(channels, 2, 1)

    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        """Each pixel's logits of background and object."""
        centred = photos - photos.mean((2, 3), keepdim=True)
        maps, maxima = centred / (centred.std((1, 2, 3), keepdim=True) + 1e-3), []
        for encoder in self.encoders:
            maps, where = torch.nn.functional.max_pool2d(encoder(maps).relu(), 2, return_indices=True)
            maxima.append(where)
        for decoder in self.decoders:
            maps = decoder(torch.nn.functional.max_unpool2d(maps, maxima.pop(), 2))
        return self.classifier(maps)


class Trained(NamedTuple):
    network: SegNet
    facts: dict[str, Any]


def train(
    photos: np.ndarray, masks: np.ndarray, channels: int, steps: int, facts: Mapping[str, Any]
) -> bytes:
    """Weights as safetensors, from uint8 (photo, side, side, rgb) and boolean masks. `facts` go with them."""
    torch.set_num_threads(1)
    network, random = SegNet(channels), torch.Generator().manual_seed(0)
    # Torch's own generator is global, so folds that train in threads would disturb each other.
    for name, weights in network.named_parameters():
        if weights.ndim == 4:
            torch.nn.init.kaiming_uniform_(weights, a=5**0.5, generator=random)
        elif name == "classifier.bias":
            torch.nn.init.zeros_(weights)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=steps, pct_start=0.15
    )
    for _ in range(steps):
        chosen = torch.randint(len(photos), (BATCH,), generator=random).numpy()
        inputs, truth = _varied(_as_tensor(photos[chosen]), torch.tensor(masks[chosen]), random)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs), truth).backward()
        optimiser.step()
        schedule.step()
    return safetensors.save(network.state_dict(), {"physid": json.dumps({"side": photos.shape[1], **facts})})


def load(weights: bytes) -> Trained:
    """Raises `ValueError` unless these are weights from `train`."""
    try:
        tensors = safetensors.load(weights)
        network = SegNet(tensors["classifier.weight"].shape[1])
        network.load_state_dict(tensors)
        # The library reads a header's metadata only from a local file.
        header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
        return Trained(network.eval(), dict(json.loads(header["__metadata__"]["physid"])))
    except Exception as error:  # Each library has errors of its own for a foreign file.
        raise ValueError(error) from error


def object_probability(network: SegNet, photo: np.ndarray) -> np.ndarray:
    torch.set_num_threads(1)
    with torch.inference_mode():
        return np.asarray(network(_as_tensor(photo[None])).softmax(1)[0, 1].numpy())


def _as_tensor(photos: np.ndarray) -> torch.Tensor:
    return torch.tensor(photos).permute(0, 3, 1, 2) / 255


def _varied(photos: torch.Tensor, masks: torch.Tensor, random: torch.Generator) -> tuple[torch.Tensor, ...]:
    """Turned, zoomed, moved and exposed at random, so that few masks go a long way."""
    turn, zoom, x, y, gamma = 2 * torch.rand(5, len(photos), generator=random) - 1
    cos, sin = (1.25**zoom * wave(torch.pi * turn) for wave in (torch.cos, torch.sin))
    poses = torch.stack([cos, -sin, 0.15 * x, sin, cos, 0.15 * y], 1).view(-1, 2, 3)
    both = torch.cat([photos ** (1.5**gamma).view(-1, 1, 1, 1), masks[:, None]], 1)
    grid = torch.nn.functional.affine_grid(poses, list(both.shape), align_corners=False)
    both = torch.nn.functional.grid_sample(both, grid, padding_mode="border", align_corners=False)
    return both[:, :3], (both[:, 3] > 0.5).long()
