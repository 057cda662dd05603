"""YAML and JSON files that people write."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.text import read_text

MAX_CHARACTERS = 1_000_000
_MAX_NODES, _MAX_DEPTH = 200_000, 20


def read_document(path: Path, loader: type[yaml.BaseLoader | yaml.SafeLoader] = yaml.BaseLoader) -> Any:
    """Return the parsed document. By default every scalar is text, since YAML reads 010 as 8 and `no` as false."""
    text = read_text(path)
    if len(text) > MAX_CHARACTERS:
        raise BadInputError(f"it is over the limit of {MAX_CHARACTERS} characters; is it the right file?")
    reader = loader(text.replace("\t", "  ").replace("\N{NO-BREAK SPACE}", " ").replace("\0", " "))
    try:
        if (root := reader.get_single_node()) is None:
            return None
        _validate_tree(root)
        return reader.construct_document(root)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise BadInputError(f"it is not valid YAML or JSON ({cause}); correct it") from error


def format_validation_error(error: ValidationError) -> str:
    """Return the first five errors of `error` as `key: message` text."""
    return "; ".join(
        f"{'.'.join(map(str, detail['loc'])) or 'the file'}: {detail['msg'].removeprefix('Value error, ')}"
        for detail in error.errors()[:5]
    )


def _validate_tree(root: yaml.Node) -> None:
    """Reject aliases that expand to a huge tree, and repeated keys, which would silently replace the first."""
    nodes = [(root, 0)]
    for node, depth in nodes:
        if len(nodes) > _MAX_NODES or depth > _MAX_DEPTH:
            raise BadInputError(f"it has over {_MAX_NODES} values, or nests over {_MAX_DEPTH} deep; simplify it")
        if isinstance(node, yaml.SequenceNode):
            nodes += [(child, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, child in node.value:
                if not isinstance(key.value, str) or key.value in keys:
                    raise BadInputError(f"line {key.start_mark.line + 1}: this key is given twice; keep one")
                keys.add(key.value)
                nodes.append((child, depth + 1))
