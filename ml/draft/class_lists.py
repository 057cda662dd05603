"""The class lists of YOLO exports: `labels.txt`, `classes.txt`, `*.names`, `*.labels` and Ultralytics' `data.yaml`."""

import re
from pathlib import Path

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.text import read_text
from quaysight.ml.common.io.yaml_loader import read_document

_PLAIN_LIST_NAME = re.compile(r"(labels|_?classes)\.txt|.*\.(names|labels)", re.IGNORECASE)


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def is_class_list(path: Path) -> bool:
    """Return True for a plain class list by its name, and for a YAML file with a top-level `names` key."""
    if not is_yaml(path):
        return bool(_PLAIN_LIST_NAME.fullmatch(path.name))
    try:
        return bool(re.search(r"(^|\r)['\"]?names['\"]?\s*:", read_text(path), re.MULTILINE))
    except BadInputError:
        return False


def read_class_list(path: Path) -> dict[int, str]:
    """Return each class's label by its index."""
    if not is_yaml(path):
        return dict(enumerate(line.strip() for line in read_text(path).splitlines() if line.strip()))
    document = read_document(path)
    names = document.get("names") if isinstance(document, dict) else None
    entries = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(entries, dict) or not all(str(k).isdecimal() and isinstance(v, str) for k, v in entries.items()):
        raise BadInputError("its key names must list the labels, or map class indices to labels; export it again")
    if "kpt_shape" in document:
        raise BadInputError("it describes a keypoint export (kpt_shape); export boxes or polygons")
    if str(document.get("nc", len(entries))) != str(len(entries)):
        raise BadInputError(f"its nc is {document['nc']!s:.20}, but names has {len(entries)} labels; export it again")
    return {int(index): label for index, label in entries.items()}
