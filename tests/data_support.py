"""Data folders and a download server for tests. Nothing here uses nlgrad's own reader."""

import gzip
import hashlib
import os
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

TRAIN_IMAGES = "train-images-idx3-ubyte.gz"
TRAIN_LABELS = "train-labels-idx1-ubyte.gz"
TEST_IMAGES = "t10k-images-idx3-ubyte.gz"
TEST_LABELS = "t10k-labels-idx1-ubyte.gz"
FILE_NAMES = (TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS)


def idx_bytes(array):
    """Return an array of bytes as an uncompressed IDX file."""
    sizes = b"".join(size.to_bytes(4, "big") for size in array.shape)
    return bytes([0, 0, 8, array.ndim]) + sizes + array.astype(np.uint8).tobytes()


def numbered_images(count):
    """Return noise in which each image's first two pixels spell out its position."""
    images = np.random.default_rng(count).integers(0, 256, (count, 28, 28), dtype=np.uint8)
    images[:, 0, 0], images[:, 0, 1] = np.divmod(np.arange(count), 256)
    return images


def positions(inputs):
    """Return the positions of a batch of numbered images, as a model receives them."""
    pixels = (inputs[:, 0, 0, :2] * 255).round().long()
    return (256 * pixels[:, 0] + pixels[:, 1]).tolist()


def small_files(train=640, test=128):
    """Return the four files of a made-up data set, in which image i has the label i % 10."""
    arrays = [part for n in (train, test) for part in (numbered_images(n), np.arange(n) % 10)]
    packed = [gzip.compress(idx_bytes(array), compresslevel=1, mtime=0) for array in arrays]
    return dict(zip(FILE_NAMES, packed, strict=True))


def write_data_dir(root, **sizes):
    """Write ``small_files`` to ``root/fashion-mnist``, and return ``root``."""
    (root / "fashion-mnist").mkdir(parents=True)
    for name, content in small_files(**sizes).items():
        (root / "fashion-mnist" / name).write_bytes(content)
    return root


def full_data_dir():
    """Return the folder with all of Fashion-MNIST. Skip without it, or fail if it is required."""
    root = os.environ.get("NLGRAD_DATA_DIR")
    if root and all(Path(root, "fashion-mnist", name).is_file() for name in FILE_NAMES):
        return Path(root)
    reason = "needs Fashion-MNIST: set NLGRAD_DATA_DIR to a folder that holds fashion-mnist/"
    if os.environ.get("NLGRAD_REQUIRE_DATA") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


@contextmanager
def served(data_set, fault=None):
    """Serve ``small_files`` on loopback. Yield ``data_set`` pointed there, and the requests made.

    ``fault`` is None, "absent", "altered", "cut off" or "refused".
    """
    files, requests = small_files(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if fault == "absent":
                self.send_error(404)
                return
            content = files[self.path.lstrip("/")]
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            faulty = {"altered": content[::-1], "cut off": content[: len(content) // 2]}
            self.wfile.write(faulty.get(fault, content))

        def log_message(self, *_):
            pass

    with (
        HTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        server.server_bind()
        md5 = {name: hashlib.md5(content).hexdigest() for name, content in files.items()}
        local = replace(data_set, url=f"http://127.0.0.1:{server.server_port}/", md5=md5)
        if fault == "refused":  # the port is ours, but nothing listens on it
            yield local, requests
            return
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield local, requests
        finally:
            server.shutdown()
