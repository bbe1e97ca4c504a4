"""What every log method starts from: the face, with its outline and pith."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from physid_dask.errors import SampleError
from physid_dask.methods.base import Method, Stages
from physid_dask.samples.sample import Sample

if TYPE_CHECKING:
    from physid_dask.methods.log.face import Face


class Search(BaseModel):
    """The options that decide where the face is found. Methods that agree on them share the work."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    outline: Literal["contour", "growing-grey", "growing-colour", "superpixels"] = "contour"
    """How the outline is found: the best closed curve, or the papers' region growing or graph cut."""
    pith: Literal["symmetry", "peak", "pca"] = "symmetry"
    """How the pith is found: by radial symmetry, or from the peak or axis of local Fourier spectra."""
    pith_pass: int = Field(default=4, ge=1, le=4)
    """Where peak and pca look: 1 the photo, 2 the outline, 3 its inner half, 4 that half more densely."""
    saw_cuts: Literal["suppress", "keep"] = "suppress"
    """Whether peak and pca drop a direction that dominates the face."""
    annotated: Literal["use", "compare"] = "use"
    """Use a given pith and mask, or find both anyway and record how far they are from those given."""


DEFAULT_SEARCH = Search()


class LocatedMethod(Method, Search):
    annotations = ("pith_x", "pith_y", "mask", "true_x", "true_y")
    """`true_x` and `true_y` are a pith that is only ever compared with."""

    @property
    def search(self) -> Search:
        return Search(**{option: getattr(self, option) for option in Search.model_fields})

    def face(self, sample: Sample) -> Face:
        from physid_dask.methods.log.face import locate_face

        return sample.shared(locate_face, self.search)

    def textured_face(self, sample: Sample) -> Face:
        """The face, unless it is plain. The papers' methods would find any two plain discs alike."""
        from physid_dask.methods.log.presence import is_featureless

        face = self.face(sample)
        if is_featureless(face.grey, face.mask):
            raise SampleError("no log found: there is no texture within the outline")
        return face

    def location(self, sample: Sample) -> dict[str, Any]:
        """What each template records of where its face was found."""
        from physid_dask.methods.log.face import errors_of

        x, y = self.face(sample).pith_in_photo
        errors = sample.shared(errors_of, self.search) if self.annotated == "compare" else {}
        return {name: np.float32(value) for name, value in {"pith_x": x, "pith_y": y, **errors}.items()}

    def stages(self, sample: Sample) -> Stages:
        from physid_dask.methods.log.face import PHOTO_SIDE, truth_of
        from physid_dask.methods.pictures import BLUE, marked
        from physid_dask.methods.regions import rescale

        photo = sample.photo(PHOTO_SIDE)
        yield "Photo", photo.rgb
        face, picture, title = self.face(sample), photo.rgb, "Outline and pith"
        if self.annotated == "compare":
            pith, mask = truth_of(sample, photo)
            masks, points = [] if mask is None else [mask], [rescale(pith, photo.scale)] if pith else []
            picture, title = marked(picture, masks, points, BLUE), f"{title}; those given in blue"
        yield title, marked(picture, [face.mask_in(photo)], rescale(face.pith_in_photo, photo.scale))
        yield "Face", marked(face.grey, points=face.pith)
