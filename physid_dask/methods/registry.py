"""Finding methods by name, and telling when their results may be reused."""

import importlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from physid_dask.digest import digest
from physid_dask.errors import InputError
from physid_dask.methods.base import ArrayMethod, Comparer, Method, is_ours
from physid_dask.methods.origin import origin_of

BUILT_IN = {
    "log": "physid_dask.methods.log.default:Log",
    "log-fingercode": "physid_dask.methods.log.fingercode:LogFingerCode",
    "log-gabor": "physid_dask.methods.log.gabor:LogGabor",
    "log-iris": "physid_dask.methods.log.iris:LogIris",
    "log-shape": "physid_dask.methods.log.shape:LogShape",
    "log-spectral": "physid_dask.methods.log.spectral:LogSpectral",
    "fish-iris": "physid_dask.methods.iris.fish:FishIris",
    "face": "physid_dask.methods.face.default:Face",
    "face-dct": "physid_dask.methods.face.dct:FaceDct",
    "face-svm": "physid_dask.methods.face.svm:FaceSvm",
    "face-eigen": "physid_dask.methods.face.eigen:FaceEigen",
    "face-lda": "physid_dask.methods.face.lda:FaceLda",
    "face-bayes": "physid_dask.methods.face.bayes:FaceBayes",
    "face-ehmm": "physid_dask.methods.face.ehmm:FaceEhmm",
    "face-psd": "physid_dask.methods.face.psd:FacePsd",
    "face-pdm": "physid_dask.methods.face.pdm:FacePdm",
    "keypoints": "physid_dask.methods.keypoints:Keypoints",
    "codes": "physid_dask.methods.arrays:Codes",
    "vectors": "physid_dask.methods.arrays:Vectors",
}
"""Each key is also its class's `name`."""
ENTRY_POINTS = "physid_dask.methods"


def known_methods() -> dict[str, str]:
    return BUILT_IN | {
        point.name: point.value for point in entry_points(group=ENTRY_POINTS) if point.name not in BUILT_IN
    }


def find_class(name: str) -> type[Comparer]:
    """The class behind a built-in name, an entry point or `module:Class`."""
    target = name if ":" in name else BUILT_IN.get(name.lower()) or known_methods().get(name)
    if target is None:
        raise InputError(
            f"unknown method {name!r}; there are {', '.join(known_methods())}, and module:Class. "
            "Texture features are for physid crossval"
        )
    module, _, attribute = target.partition(":")
    if module.endswith(".py"):
        raise InputError(
            f"name a method by its module, without .py: {module.removesuffix('.py')}:{attribute}"
        )
    if ":" in name and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:  # The user's module may raise anything.
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f"{frames[0].filename}, line {frames[0].lineno}: " if frames else ""
        raise InputError(f"method {name} cannot be imported: {place}{error}") from error


def class_of(item: Any) -> type[Comparer]:
    """The method class that a name, a class or an instance stands for."""
    cls = find_class(item) if isinstance(item, str) else item if inspect.isclass(item) else type(item)
    if not (inspect.isclass(cls) and issubclass(cls, Method | ArrayMethod)):
        raise InputError(f"method {item} is not a subclass of physid_dask.Method")
    if inspect.isabstract(cls):
        raise InputError(f"method {cls.name} does not define {' or '.join(sorted(cls.__abstractmethods__))}")
    if not re.fullmatch(r"[A-Za-z][\w-]*", cls.name) or cls.name.lower() == "samples":
        raise InputError(
            f"{cls.name!r} cannot name a method: use letters, digits, - and _, and not 'samples'"
        )
    return cls


def is_built_in(cls: type) -> bool:
    return f"{cls.__module__}:{cls.__qualname__}" in BUILT_IN.values()


def code_digest(cls: type[Comparer]) -> str:
    """The version of a built-in method; for a user's class, also its source."""
    bases = [base for base in cls.__mro__ if issubclass(base, Comparer)]
    versions = [base.version for base in bases if base is cls or is_built_in(base)]
    theirs = [base for base in bases if not is_ours(base)]
    return digest(cls.name, versions, *(base.source_digest or _pickled_members(base) for base in theirs))


def _pickled_members(cls: type) -> bytes:
    """For a class without a source file. Pickling takes in the globals that its functions use."""
    import cloudpickle

    ours = re.compile(
        r"_abc_|__pydantic|__(signature|private_attributes|class_vars|firstlineno)__|model_|made_with$"
    )
    members = {name: member for name, member in vars(cls).items() if not ours.match(name)}
    return bytes(cloudpickle.dumps(members))


def template_digest(method: Comparer, *, by_origin: bool = True) -> str:
    """Covers all that a template depends on, apart from its sample and the fit.

    Releases before 0.3.0 did not go `by_origin`.
    """
    files = method.file_options if isinstance(method, ArrayMethod) else ()
    options = method.model_dump(mode="json", exclude={*method.compare_options, *files})
    return digest(code_digest(type(method)), options, *(origin_of(type(method)) if by_origin else []))


def compare_digest(method: Comparer) -> str:
    return digest(method.model_dump(mode="json", include=set(method.compare_options)))


def earlier_score_keys(method: Comparer, options: Mapping[str, Any]) -> list[str]:
    """The keys under which each of its `earlier_versions` stored scores, given the options it had then."""
    comparing = {name: value for name, value in options.items() if name in method.compare_options}
    extracting = {name: value for name, value in options.items() if name not in comparing}
    return [
        digest(digest(digest(digest(method.name, [version]), extracting)), digest(comparing))
        for version in method.earlier_versions
    ]


def describe_methods() -> dict[str, Any]:
    described = {}
    for name in known_methods():
        cls = class_of(name)
        options = {
            option: {"about": " ".join((field.description or "").split())}
            | ({} if field.is_required() else {"default": field.default})
            for option, field in cls.model_fields.items()
        }
        described[name] = {
            "about": (inspect.getdoc(cls) or "").partition("\n")[0],
            "gpu": cls.gpu,
            "options": options,
        }
    return described
