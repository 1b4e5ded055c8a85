"""Cut the demo's sample from the start of Fashion-MNIST, in the data set's own format.

    python scripts/cut_sample.py [SOURCE [DESTINATION]]

SOURCE defaults to where Debian's dataset-fashion-mnist package puts the four files.
"""

import argparse
import gzip
import struct
from pathlib import Path

from nlgrad.paper.datasets import FASHION_MNIST, SAMPLE_DIR

# Every split is then a whole number of batches of 128, and the files stay under 2 MB in all.
EXAMPLES = {"train": 3200, "t10k": 1024}


def first_items(idx: bytes, count: int) -> bytes:
    """Return an IDX file of bytes that holds only the first ``count`` items of ``idx``."""
    header_size = 4 + 4 * idx[3]
    (total,) = struct.unpack_from(">I", idx, 4)
    item_size = (len(idx) - header_size) // total
    return idx[:4] + struct.pack(">I", count) + idx[8 : header_size + count * item_size]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument(
        "destination", nargs="?", type=Path, default=SAMPLE_DIR / FASHION_MNIST.folder
    )
    arguments = parser.parse_args()
    arguments.destination.mkdir(parents=True, exist_ok=True)
    for name in FASHION_MNIST.md5:
        whole = gzip.decompress((arguments.source / name).read_bytes())
        sample = first_items(whole, EXAMPLES[name.partition("-")[0]])
        # Without a timestamp, cutting again changes no byte.
        size = (arguments.destination / name).write_bytes(gzip.compress(sample, mtime=0))
        print(f"{name}: {size:,} bytes")


if __name__ == "__main__":
    main()
