import json
from dataclasses import asdict

import pytest

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.models.champion import (
    SHIPPED_MODELS,
    get_champion_directory,
    promote_version,
    roll_back_champion,
)
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.storage.home import Home

CARD = asdict(ModelCard("draft-compact-1", "compact", "rendered", None, None, 1))
INVALID_DOCUMENTS = ["", "null", "[]", "{}", "7", '{"model_version": ', "[" * 100_000]


@pytest.mark.parametrize(
    "text",
    INVALID_DOCUMENTS
    + [json.dumps({"model_version": value}) for value in (None, 7, "", "..", "../x", "a\0", "\ud800", ["a"], "absent")]
    + [
        json.dumps({"model_version": "a", key: value})
        for key in ("earlier", "rolled_back", "format_version")
        for value in (None, "abc", [None])
    ],
    ids=lambda text: text[:50],
)
def test_damaged_champion_record_is_named(tmp_path, text):
    home = Home(tmp_path)
    (home.get_model_directory("draft") / "a").mkdir(parents=True)
    (home.get_model_directory("draft") / "champion.json").write_text(text)
    with pytest.raises(QuaysightError, match=r"champion\.json"):
        get_champion_directory(home, "draft")


@pytest.mark.parametrize(
    "text",
    INVALID_DOCUMENTS
    + [json.dumps(CARD | {key: []}) for key in CARD]
    + [json.dumps(CARD | {key: None}) for key in ("version", "preset", "steps", "format_version")],
    ids=lambda text: text[:20],
)
def test_damaged_model_card_is_named(tmp_path, text):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(QuaysightError, match=r"model\.json is missing or damaged"):
        ModelCard.read(tmp_path)


def test_roll_back_replaces_missing_champion(tmp_path):
    promote_version(home := Home(tmp_path), "draft", "draft-compact-deleted")
    assert roll_back_champion(home, "draft") == ModelCard.read(SHIPPED_MODELS["draft"]).version
    assert get_champion_directory(home, "draft").is_dir()
