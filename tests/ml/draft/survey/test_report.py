import shutil

import pytest
from playwright.sync_api import sync_playwright

from quaysight.ml.draft.rendering import files
from support.surveys import make_condition, run_survey


def test_report_shows_photos_overrides_and_a_reused_photo(scene, tmp_path):
    files.write_photo(scene, tmp_path / "a.jpg")
    shutil.copy(tmp_path / "a.jpg", tmp_path / "copy.jpg")
    typed = round(scene.draft_m, 2)
    override = {"photo": "a.jpg", "draft_m": typed + 0.05, "by": "<b>somebody</b>", "reason": "swell"}
    table = [["draft", "displacement", "tpc", "lcf", "mtc"], *([d, 5000 * d, 50, 0, 500] for d in range(30))]
    condition = make_condition(["a.jpg", "copy.jpg", typed, typed, typed, override])
    [row] = run_survey(tmp_path, condition, table=table, report=tmp_path / "r.html")
    assert row["fwd_port_m"] == pytest.approx(scene.draft_m, abs=0.01)
    assert row["aft_stbd_m"] == pytest.approx(typed + 0.05) and row["overridden"] == "aft_stbd"
    assert row["flags"].startswith("one photo, copy.jpg, stands for both fwd_port of condition 1 and fwd_stbd")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(offline=True)
        page.goto((tmp_path / "r.html").as_uri())
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 3
        overridden = page.locator("tr", has_text="Overridden").inner_text()
        assert all(text in overridden for text in ("<b>somebody</b>", f"{row['fwd_port_m']:.3f}", row["model_version"]))
