"""Every asset's table, by the asset's name."""

from quaysight.ml.draft import schemas as draft
from quaysight.ml.ship3d import schemas as ships

TABLES = draft.TABLES | ships.TABLES
