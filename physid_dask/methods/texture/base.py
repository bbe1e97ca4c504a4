"""What every texture feature is: patches described once, then encoded with what a training fold taught."""

from abc import abstractmethod
from collections.abc import Mapping
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from physid_dask.errors import InputError
from physid_dask.methods.base import Method, Stages, Templates
from physid_dask.samples.sample import Sample

Arrays = Mapping[str, np.ndarray]
Patches = Mapping[str, np.ndarray]
"""A template's arrays other than `real`, for some real patches of any photos: the first axis of each."""
REAL = "real"
"""The template's bool array that marks a photo's patches. They come first, and the other slots hold zeros."""
MOST_TEMPLATE_BYTES = 300_000_000
PatchSize = Annotated[
    Literal[128, 256, 512], BeforeValidator(lambda size: int(size) if str(size).isdecimal() else size)
]


class TextureFeature(Method):
    """A description of a photo's patches, for a classifier.

    `extract` learns nothing, so its templates serve every fold. A patch's vector depends on that patch
    and on what was learnt, and on no other patch.
    """

    seconds_a_template = 0.03
    dimensions: ClassVar = {
        REAL: ("patch",),
        "vector": ("patch", "value"),
        "bits": ("patch", "byte"),
        "pixels": ("patch", "row", "column"),
        "descriptors": ("patch", "row", "column", "value"),
        "extent": ("patch", "axis"),
    }
    distance: ClassVar[Literal["euclidean", "jaccard"]] = "euclidean"
    """Between vectors, for the RBF kernel. Vectors for `jaccard` hold zeros and ones."""
    standardise: ClassVar[bool] = False
    """Whether the dimensions have unlike units, and so need the training fold's mean and deviation."""
    learning_patches: ClassVar[int] = 256
    """The most patches that `learn` has use for. They should be spread over the training classes."""
    views: ClassVar[int] = 0
    """The vectors that `augment` gives for each patch."""

    patch_size: PatchSize = 256
    """The side of a patch in pixels: 128, 256 or 512. A smaller photo is used whole."""
    placement: Literal["grid", "random"] = "grid"
    """Patches side by side, or at random places that the photo's content decides."""
    patches: int = Field(16, ge=1, le=1024)
    """The most patches of one photo."""
    clahe: bool = True
    """Equalise each patch's contrast first."""

    @property
    def learns(self) -> bool:
        """If not, `learn` gives nothing, and one encoding serves every fold."""
        return False

    @property
    def classifier(self) -> Literal["linear", "rbf"]:
        """The kind of SVM that suits its vectors."""
        return "rbf"

    @abstractmethod
    def describe(self, patch: np.ndarray) -> Arrays:
        """Arrays of fixed shape for one grey uint8 patch, whose sides are 16 to `patch_size` pixels."""

    def learn(self, patches: Patches) -> dict[str, np.ndarray]:
        """Numeric arrays for `encode`, from training patches alone. The same patches give the same arrays."""
        return {}

    def encode(self, patches: Patches, learnt: Arrays) -> np.ndarray:
        """float32 (patch, dimension)."""
        return np.asarray(patches["vector"], np.float32)

    def augment(self, patches: Patches, learnt: Arrays) -> np.ndarray:
        """float32 (patch, view, dimension): further vectors to train on, where `views` is not zero.

        A view has its patch's label and stays on its patch's side of every split. It is never tested on.
        """
        return self.encode(patches, learnt)[:, None][:, :0]

    def pictures(self, patch: np.ndarray) -> Stages:
        """What the feature sees in one patch."""
        yield from ()

    def extract(self, sample: Sample) -> dict[str, np.ndarray]:
        patches = self._cut(sample)
        first = self.describe(patches[0])
        if (size := self.patches * sum(array.nbytes for array in first.values())) > MOST_TEMPLATE_BYTES:
            raise InputError(
                f"{self.name} would store {size / 1e6:,.0f} MB for each photo, and the limit is "
                f"{MOST_TEMPLATE_BYTES / 1e6:.0f} MB: lower `patches` or `patch_size`"
            )
        template = {
            name: np.zeros((self.patches, *array.shape), array.dtype) for name, array in first.items()
        }
        for slot, described in enumerate(chain([first], map(self.describe, patches[1:]))):
            for name, array in described.items():
                template[name][slot] = array
        return template | {REAL: np.arange(self.patches) < len(patches)}

    def compare(self, probes: Templates, references: Templates) -> Any:
        raise InputError(f"{self.name} is a texture feature, which scores no pairs: use physid crossval")

    def stages(self, sample: Sample) -> Stages:
        from physid_dask.methods.texture.patches import outlined

        yield "Patches", outlined(sample, self.patch_size, self.placement, self.patches)
        first = self._cut(sample)[0]
        yield "First patch, after CLAHE" if self.clahe else "First patch", first
        yield from self.pictures(first)

    def _cut(self, sample: Sample) -> list[np.ndarray]:
        from physid_dask.methods.texture.patches import cut

        return sample.shared(cut, self.patch_size, self.placement, self.patches, self.clahe)
