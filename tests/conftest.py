import csv
import os
import subprocess
import sys
from pathlib import Path

import av
import pytest
from hypothesis import settings

from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.telemetry import disable_telemetry
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.rendering.scene import SceneCondition, render_photo
from quaysight.ml.ship3d.rendering.harbour import ScenePurpose, sample_harbour

disable_telemetry()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share slow fixtures share a process. The papers' share none, and take long enough to need both."""
    demo_modules = {item.path for item in items if "demo_home" in item.fixturenames}
    for item in items:
        if item.path.stem != "test_papers":
            item.add_marker(pytest.mark.xdist_group("demo" if item.path in demo_modules else str(item.path)))


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    """Keep tests away from the developer's home."""
    monkeypatch.setenv("QUAYSIGHT_HOME", str(tmp_path / "default-home"))


@pytest.fixture(scope="session")
def real_data():
    if not (directory := os.environ.get("QUAYSIGHT_REAL_DATA")):
        pytest.skip("QUAYSIGHT_REAL_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def csv_rows():
    return lambda path: list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@pytest.fixture(scope="session")
def detector():
    return DraftPredictor()


@pytest.fixture(scope="session")
def scene():
    return render_photo(12, SceneCondition.NORMAL, held_out=True, size=(1280, 960))


@pytest.fixture(scope="session")
def command():
    return str(Path(sys.executable).with_name("quaysight"))


@pytest.fixture(scope="session")
def quaysight(command):
    def run_command(*arguments, **options):
        return subprocess.run([command, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)

    return run_command


@pytest.fixture(scope="session")
def demo_home(tmp_path_factory, quaysight):
    home = Home(tmp_path_factory.mktemp("demo") / "a home")
    result = quaysight("demo", "--home", home.root, "--visits", 2, "--steps", 5)
    assert result.returncode == 0, result.stderr
    assert str(home.get_table_directory("draft_readings")) in result.stdout
    return home


@pytest.fixture(scope="session")
def write_video():
    def write_frames(path, frames, **metadata):
        with av.open(path, "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as container:
            container.metadata.update(metadata)
            stream = container.add_stream("libx264", 10, {"crf": "16", "preset": "veryfast", "g": "10"})
            stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())

    return write_frames


@pytest.fixture(scope="session")
def port():
    """Three ships with AIS, side by side in clear weather."""
    return sample_harbour(89, ScenePurpose.DEMO)


@pytest.fixture
def offline(monkeypatch):
    """ImageNet's networks with random weights, so that no test needs a download."""
    import timm

    create_model = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, **options: create_model(name, **options | {"pretrained": False})
    )
