import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from support import downloads
from support.machine import Machine, link_or_copy

# What the tests import themselves must not preload this machine's libraries.
os.environ["CUJITFIX_DISABLE"] = "1"
import cujitfix  # noqa: F401

del os.environ["CUJITFIX_DISABLE"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=400, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=20_000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(item.path.parent.name)


@pytest.fixture
def machine(tmp_path):
    yield Machine(tmp_path)
    shutil.rmtree(tmp_path, ignore_errors=True)  # stores and copies of libraries are large


@pytest.fixture
def wheelhouse(tmp_path):
    """Makes a folder of real wheels."""

    def make(*requirements):
        folder = tmp_path / "wheel house"
        folder.mkdir(exist_ok=True)
        for requirement in requirements:
            link_or_copy(downloads.wheel(requirement), folder / downloads.wheel(requirement).name)
        return folder

    return make
