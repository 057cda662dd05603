"""Why an image is refused. Each reason tells the user what to do."""

from enum import Enum

from quaysight.ml.draft.options import ReadOptions


class RefusalReason(Enum):
    """In the order of the stages that raise them. Of several attempts, the one that got furthest gives the reason."""

    NO_MARKS = "no column of draft marks found; photograph the marks closer, upright and in focus"
    FEW_MARKS = "too few draft marks can be read; step back or change the angle so that more show clearly"
    NO_SCALE = "the marks do not follow a metric scale or one in feet; photograph them closer, or read them by eye"
    CUT_OFF = "the numbers may run out of the image; leave room to their left"
    NO_WATER = "no waterline found below the marks; include the water where the column meets it"
    WATER_TOO_FAR = "the readable marks end too far above the water; photograph the column that reaches the water"
    UNEVEN = "the marks are spaced too unevenly to measure from; photograph them more squarely"
    NO_METRE = "no metre mark can be read; include a whole one, such as 9M, or give a rough draft with --near"
    UNITS_UNCLEAR = "the numbers could be metric or feet; say which with --units metres or --units feet"
    METRE_UNCLEAR = "the metre is in doubt; include a second metre mark, or give a rough draft with --near"
    NOT_NEAR = "the marks contradict the rough draft given with --near; check that, or include a second metre mark"
    WATER_UNCLEAR = "the waterline is unclear at the marks; photograph it from lower down, or in better light"
    WATER_COVERED = "a quay, fender or other object hides the waterline at the marks; photograph it from where it shows"
    STAFF_GAUGE = "the marks are on a staff gauge, not on a hull; photograph the ship's draft marks"
    COLUMNS_DISAGREE = "two columns of marks give different drafts; photograph one at a time"
    FEW_FRAMES = "too few frames show both marks and waterline; film closer, and keep both in view"
    FEW_WAVES = "there are too few whole waves to average; film or photograph ten or more"
    LEVEL_STICKS = "the level sticks at one height, as at an edge of paint or weed; film from lower down, or closer"
    # No stage raises these: they replace a reason whose advice the user has already followed.
    SCALE_AMBIGUOUS = "the numbers fit more than one scale; photograph more of the column, or read it by eye"
    NO_METRE_DESPITE_NEAR = "no metre mark can be read; include a whole one, such as 9M"
    METRE_UNCLEAR_DESPITE_NEAR = "the metre is in doubt, even with the rough draft; include a second metre mark"

    @property
    def stage_index(self) -> int:
        """The index of the stage that raises it."""
        return list(RefusalReason).index(self)

    def adapt_to_options(self, options: ReadOptions) -> RefusalReason:
        """Return the reason to report, which never advises an option that `options` already sets."""
        if options.units and self is RefusalReason.UNITS_UNCLEAR:
            return RefusalReason.SCALE_AMBIGUOUS
        despite_near = {
            RefusalReason.NO_METRE: RefusalReason.NO_METRE_DESPITE_NEAR,
            RefusalReason.METRE_UNCLEAR: RefusalReason.METRE_UNCLEAR_DESPITE_NEAR,
        }
        return despite_near.get(self, self) if options.near_m else self


class RefusalError(Exception):
    def __init__(self, reason: RefusalReason) -> None:
        super().__init__(reason.value)
        self.reason = reason
