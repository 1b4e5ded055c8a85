"""Data sets as their publishers ship them: download, verify, read and split."""

import gzip
import hashlib
import math
import os
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pooch
import requests
from numpy.typing import NDArray

from nlgrad._errors import NlgradError

SAMPLE_DIR = Path(__file__).with_name("sample")
"""A data folder inside the package, which holds the start of Fashion-MNIST."""

_IMAGE_SHAPE = (28, 28)
_CLASSES = 10
_IDX_UNSIGNED_BYTE = 0x08
# Data of another size than the standard one have no standard split.
_HELD_OUT_SHARE = 0.2


class DataError(NlgradError):
    """A data set is missing or damaged."""


class Examples(NamedTuple):
    """Images as (example, height, width, channel), and their labels."""

    images: NDArray[np.uint8]
    labels: NDArray[np.uint8]


@dataclass(frozen=True)
class Splits:
    """A data set's ``train``, ``valid`` and ``test`` examples."""

    examples: dict[str, Examples]
    standard_size: bool

    def describe(self) -> dict[str, Any]:
        """Return what a stored result needs to tell these data from any others."""
        digest = hashlib.sha256()
        for images, labels in self.examples.values():
            digest.update(images.data)
            digest.update(labels.data)
        sizes = {split: len(labels) for split, (_, labels) in self.examples.items()}
        return {**sizes, "standard_size": self.standard_size, "sha256": digest.hexdigest()}


@dataclass(frozen=True)
class IdxDataSet:
    """A data set in MNIST's format: four gzipped IDX files."""

    folder: str
    url: str
    md5: Mapping[str, str]
    standard_sizes: tuple[int, int] = (60_000, 10_000)
    valid_size: int = 10_000

    def load(self, data_dir: str | os.PathLike[str] | None, batch_size: int) -> Splits:
        """Read the files, downloading any that are absent, and hold out the validation block."""
        root = _data_root(data_dir)
        folder = root if root.name == self.folder else root / self.folder
        (images, labels), test = self._read(folder, "train"), self._read(folder, "t10k")
        standard_size = (len(labels), len(test.labels)) == self.standard_sizes
        held_out = self.valid_size if standard_size else round(_HELD_OUT_SHARE * len(labels))
        examples = {
            "train": Examples(images[held_out:], labels[held_out:]),
            "valid": Examples(images[:held_out], labels[:held_out]),
            "test": test,
        }
        for split, part in examples.items():
            if len(part.labels) < batch_size:
                raise DataError(
                    f"{folder} gives {len(part.labels)} {split} images, fewer than one batch of "
                    f"{batch_size}. Use a larger copy of the data set."
                )
        return Splits(examples, standard_size)

    def _read(self, folder: Path, prefix: str) -> Examples:
        images_path = self._fetch(folder / f"{prefix}-images-idx3-ubyte.gz")
        labels_path = self._fetch(folder / f"{prefix}-labels-idx1-ubyte.gz")
        images, labels = _read_idx(images_path, _IMAGE_SHAPE), _read_idx(labels_path, ())
        if len(labels) != len(images):
            cause = f"it has {len(labels)} labels, but {images_path.name} has {len(images)} images"
            raise _damaged(labels_path, cause)
        if labels.max(initial=0) >= _CLASSES:
            raise _damaged(labels_path, f"it has the label {labels.max()}, above {_CLASSES - 1}")
        return Examples(images[..., np.newaxis], labels)

    def _fetch(self, path: Path) -> Path:
        # A copy that is already there may be valid and still differ from the download, as
        # Debian's recompressed one does, so only its structure is checked.
        if os.path.exists(path):
            return path
        url = self.url + path.name
        try:
            pooch.retrieve(url, f"md5:{self.md5[path.name]}", path.name, path.parent)
        except (OSError, ValueError) as error:
            cause = _why_download_failed(error)
            raise DataError(
                f"Could not download {url}: {cause}. Try again, save that file as {path} yourself, "
                f"or give --data-dir a folder that holds {self.folder}/."
            ) from error
        return path


FASHION_MNIST = IdxDataSet(
    folder="fashion-mnist",
    url="http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    md5={
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    },
)


def _data_root(data_dir: str | os.PathLike[str] | None) -> Path:
    chosen = data_dir or os.environ.get("NLGRAD_DATA_DIR")
    if not chosen:
        return Path(pooch.os_cache("nlgrad"))
    root = Path(os.path.abspath(os.path.expanduser(chosen)))
    # A typing error should not start a download.
    if not os.path.isdir(root):
        source = "--data-dir" if data_dir else "NLGRAD_DATA_DIR"
        raise DataError(
            f"There is no data folder {root}. Correct {source}, or create the folder to have the "
            "data downloaded into it."
        )
    return root


def _why_download_failed(error: OSError | ValueError) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.RequestException):
        return "the connection failed or broke off"
    if isinstance(error, OSError):
        return f"it could not be saved ({error})"
    return "it arrived with the wrong checksum"  # Pooch's only ValueError here


def _read_idx(path: Path, item_shape: tuple[int, ...]) -> NDArray[np.uint8]:
    try:
        content = gzip.decompress(path.read_bytes())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise _damaged(path, f"it is truncated or corrupt ({error})") from error
    except OSError as error:
        raise DataError(
            f"Cannot read {path}: {error.strerror}. Make it a readable file, or give --data-dir "
            "another copy."
        ) from error

    rank = 1 + len(item_shape)
    header = struct.Struct(f">HBB{rank}I")
    if len(content) < header.size:
        raise _damaged(path, "it is truncated within its header")
    zero, dtype, stored_rank, count, *stored_shape = header.unpack_from(content)
    if (zero, dtype, stored_rank, *stored_shape) != (0, _IDX_UNSIGNED_BYTE, rank, *item_shape):
        expected = "{}x{} images".format(*item_shape) if item_shape else "labels"
        raise _damaged(path, f"it is not an IDX file of {expected}")
    values = np.frombuffer(content, np.uint8, offset=header.size)
    if values.size != (promised := count * math.prod(item_shape)):
        raise _damaged(path, f"it holds {values.size} values where its header promises {promised}")
    return values.reshape(count, *item_shape)


def _damaged(path: Path, cause: str) -> DataError:
    return DataError(
        f"Cannot use {path}: {cause}. Replace it with a sound copy, or delete it to have it "
        "downloaded again."
    )
