import os

import yaml

from quaysight.ml.common.io.files import escape_path, hash_file
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.common.storage.reviews import Reviews, make_review_key
from quaysight.ml.draft.rendering import files
from quaysight.pipelines.deploy.instance import run_job
from quaysight.pipelines.tables import current
from support.surveys import SURVEY, make_condition, write_survey


def test_draft_surveys_refuses_outside_files_and_photos_reviewed_as_unreadable(scene, tmp_path):
    home = Home(tmp_path / "home")
    (directory := home.get_inbox("draft") / "a").mkdir(parents=True)
    files.write_photo(scene, directory / "bow.jpg")
    table = [["draft", "displacement", "tpc", "lcf", "mtc"], *([d, 5000 * d, 50, 0, 500] for d in range(30))]
    write_survey(directory, make_condition(["bow.jpg", *[round(scene.draft_m, 2)] * 5]), table=table)
    write_survey(tmp_path)
    (directory / "outside.yml").write_text(yaml.safe_dump(SURVEY | {"hydrostatics": str(tmp_path / "table.csv")}))
    run_job(home, "process_visit", "a")
    outside, accepted = current("draft_surveys", home=home.root).to_pylist()
    assert "outside the visit" in outside["reason"]
    assert accepted["status"] == "ok" and (home.root / accepted["report"]).is_file()
    assert not any(len(current(name, home=home.root)) for name in ("capture_rejects", "annotation_rejects"))

    key = make_review_key(hash_file(directory / "bow.jpg"))
    Reviews(InboxPartition(home, "draft", "a")).save("Ann", {key: ({"machine": True}, {"draft_m": None})}, {key: 0})
    run_job(home, "read_visit", "a")
    _, refused = current("draft_surveys", home=home.root).to_pylist()
    assert "Ann saved bow.jpg on the review page without a draft" in refused["reason"]


def test_draft_surveys_writes_report_under_long_non_utf8_names(tmp_path):
    home = Home(tmp_path)
    (directory := home.get_inbox("draft") / os.fsdecode(b"\xe5" * 100)).mkdir(parents=True)
    write_survey(directory).rename(directory / os.fsdecode(b"b\xe5t.yaml"))
    run_job(home, "process_visit", escape_path(directory.name))
    rows = current("draft_surveys", home=home.root).to_pylist()
    assert rows and all(row["status"] == "ok" and (home.root / row["report"]).is_file() for row in rows)
