import os
import socket
from unittest import mock

import pytest


def pytest_ignore_collect(collection_path, config):
    """These modules take seconds to import, which is wasted when their tests are deselected."""
    is_slow = collection_path.name in ("test_lightning.py", "test_transformers.py")
    return True if is_slow and config.option.markexpr == "not heavy" else None


@pytest.fixture
def isolated_trainer(monkeypatch, tmp_path):
    """Keep a trainer off the network, and its files and global settings away from other tests."""
    from accelerate.state import AcceleratorState, GradientState

    # Libraries swallow the errors of their telemetry, so the calls are checked afterwards.
    network = mock.Mock(side_effect=OSError("Tests do not use the network."))
    monkeypatch.setattr(socket, "getaddrinfo", network)
    monkeypatch.setattr(socket.socket, "connect", network)
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
    network.assert_not_called()
