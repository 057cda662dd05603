"""The review page, over HTTP and in Chromium."""

import shutil
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from quaysight.ml.common.io.video import decode_frames, seek_frame
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.rendering import files
from quaysight.ml.ship3d.rendering.recording_writer import write_recording
from quaysight.pipelines.deploy.instance import run_job
from quaysight.pipelines.tables import current
from quaysight.pipelines.web.app import create_app

pytestmark = pytest.mark.extended

MARKUP_NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def processed_home(tmp_path_factory, port, scene):
    home = Home(tmp_path_factory.mktemp("review"))
    write_recording(home.get_inbox("ships") / "pier", port, 4)
    files.write_photo(scene, home.get_inbox("draft") / "a" / "good.jpg")
    files.write_photo(
        type(scene)(**vars(scene) | {"rgb": scene.rgb[:64]}), home.get_inbox("draft") / "a" / f"{MARKUP_NAME}.jpg"
    )
    run_job(home, "process_recording", "pier")
    run_job(home, "process_visit", "a")
    return home


@pytest.fixture
def home(processed_home, tmp_path):
    return Home(shutil.copytree(processed_home.root, tmp_path / "home"))


@contextmanager
def run_server(home):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(home.root), log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        while not server.started:
            time.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def client(home):
    with run_server(home) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def page(client):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page, errors = browser.new_page(viewport={"width": 1500, "height": 850}), []
        page.on("pageerror", errors.append)
        page.on("request", lambda request: request.url.startswith(str(client.base_url)) or errors.append(request.url))
        expect.set_options(timeout=30_000)
        page.goto(str(client.base_url))
        page.fill("#name", "reviewer one")
        page.keyboard.press("Enter")
        yield page
        assert not errors


def drag_element(page, target, dx, dy):
    expect(page.locator(target).first).to_be_attached()
    # In one call, because the page may redraw between finding a shape and measuring it.
    area = page.evaluate("target => document.querySelector(target).getBoundingClientRect().toJSON()", target)
    page.mouse.move(x := area["x"] + area["width"] / 2, y := area["y"] + area["height"] / 2)
    page.mouse.down()
    page.mouse.move(x + dx, y + dy, steps=4)
    page.mouse.up()


def get_frame(client, index=0):
    return client.get("/api/ships/frame", params={"recording": "pier", "index": index}).json()


def save_frame(client, frame, index=0, **overrides):
    return client.post(
        "/api/ships/save", json=frame | {"recording": "pier", "index": index, "by": "somebody"} | overrides
    )


def test_ship_page_edits_propagates_saves_and_undoes(page, client, home, tmp_path):
    before, length = get_frame(client)["labels"], page.locator("[name=length_m]")
    expect(length).not_to_have_value("")
    index = next(i for i, label in enumerate(before) if label["length_m"] == float(length.input_value()))
    derived_text = page.inner_text("#follows")
    drag_element(page, "#frame .selected .grip", 12, 2)
    expect(page.locator("#follows")).not_to_have_text(derived_text)
    drag_element(page, "#plan [data-handle=bow]", 6, 9)
    drag_element(page, "#frame [data-handle=top]", 0, -10)
    page.keyboard.type("a")
    page.keyboard.press("Delete")
    page.keyboard.press("Control+z")
    expect(page.locator("#frame g.ship")).to_have_count(sum(label["kind"] == "ship" for label in before) + 1)
    page.screenshot(path=tmp_path / "ships.png")
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_have_text("Saved, and carried to 3 more frames.")
    old, new = before[index], get_frame(client)["labels"][index]
    assert new["bearing_deg"] > old["bearing_deg"] and new["range_m"] < old["range_m"] and new["x2"] != old["x2"]
    assert new["height_m"] > old["height_m"] and new["heading_deg"] != old["heading_deg"] and not new["height_assumed"]

    ais_labels = current("ais_labels", home=home.root)
    run_job(home, "process_recording", "pier")
    labels = current("pixel_distance_labels", home=home.root).to_pandas()
    ship_labels = labels[labels.mmsi == old["mmsi"]]
    assert len(ship_labels) == 4
    assert set(ship_labels.height_m) == {new["height_m"]}
    assert set(ship_labels.reviewed_by) == {"reviewer one"}
    assert ship_labels.complete.tolist() == [True, False, False, False]
    assert ship_labels.dy_px.iloc[0] == pytest.approx(new["drawn"]["distances"][1], abs=0.01)
    assert current("ais_labels", home=home.root) == ais_labels

    page.keyboard.press("Control+z")
    expect(page.locator("#message")).to_have_text("The save is undone.")
    assert get_frame(client)["labels"] == before and get_frame(client, 2)["reviewed"] is None


def test_draft_page_stores_a_label_and_keeps_the_model_reading(page, home, scene, tmp_path):
    page.click("#show-drafts")
    expect(page.locator("#queue button").first).to_have_text(f"a/{MARKUP_NAME}.jpg refused")
    page.keyboard.type("n")
    expect(page.locator("#machine")).to_contain_text("±")
    drag_element(page, "#photo .handle + .handle", 0, 5)
    expect(page.locator("#measured")).to_contain_text("Measured")
    assert float(page.input_value("#value")) == pytest.approx(scene.draft_m, abs=0.01)
    page.screenshot(path=tmp_path / "drafts.png")
    for _ in range(10):
        page.keyboard.press("ArrowUp")
    page.click("#save")
    expect(page.locator("#message")).to_have_text("Saved.")
    run_job(home, "process_visit", "a")
    [known] = current("known_drafts", home=home.root).to_pylist()
    assert 0.01 < known["draft_m"] - scene.draft_m < 0.1 and known["reviewed_by"] == "reviewer one"
    assert set(current("draft_annotations", home=home.root)["role"].to_pylist()) == {"mark", "water"}
    drafts = current("draft_readings", home=home.root)["draft_m"].drop_null().to_pylist()
    assert drafts == [pytest.approx(scene.draft_m, abs=0.01)]


def test_save_review_rejects_a_stale_revision(client):
    first, second = get_frame(client), get_frame(client)
    assert save_frame(client, first, labels=[]).status_code == 200
    response = save_frame(client, second)
    assert response.status_code == 409 and "somebody saved this" in response.json()["error"]
    assert get_frame(client)["labels"] == []
    assert {label["kind"] for label in get_frame(client, 1)["labels"]} == {"ignored"}


def test_app_rejects_other_origins_and_paths_outside_the_home(client, home, tmp_path):
    body = get_frame(client) | {"recording": "pier", "index": 0, "by": "x"}
    for headers, status in (
        ({"Origin": "http://localhost:1"}, 403),
        ({"Host": "a.invalid"}, 400),
        ({"Content-Type": "text/plain"}, 415),
    ):
        assert client.post("/api/ships/save", json=body, headers=headers).status_code == status
    assert save_frame(client, body, labels=[{"range_m": 5}]).status_code == 400
    assert save_frame(client, body, by=" ").status_code == 422 and not list(home.root.rglob("review-*.json"))
    photo = home.get_inbox("draft") / "a" / "good.jpg"
    parameters = {"visit": "a", "source": "inbox/draft/a/good.jpg"}
    assert client.get("/api/drafts/image", params=parameters).headers["content-type"] == "image/jpeg"
    photo.symlink_to(photo.rename(tmp_path / "outside.jpg"))
    for source in (parameters["source"], "../outside.jpg"):
        assert client.get("/api/drafts/image", params=parameters | {"source": source}).status_code == 400
    assert client.get("/app.py").status_code == 404
    assert client.get("/api/ships/frame?recording=..&index=0").status_code == 400


def test_frame_seek_matches_sequential_decoding(tmp_path, write_video):
    write_video(path := tmp_path / "a.mp4", [np.full((64, 64, 3), 8 * n, np.uint8) for n in range(30)])
    for decoded in list(decode_frames(path))[::7]:
        assert np.array_equal(
            seek_frame(path, decoded.index, decoded.seconds).convert_to_rgb(), decoded.convert_to_rgb()
        )
