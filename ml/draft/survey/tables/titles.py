"""What the title of a hydrostatic column says: its role, its unit, and for which water, datum and trim it holds."""

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Literal

from quaysight.ml.common.io.quantities import QuantityError, get_conversion_factor, is_unit
from quaysight.ml.common.io.units import normalize_text

type Datum = Literal["moulded", "extreme"]
type Water = Literal["fresh", "salt"]


class Role(StrEnum):
    """In the order in which titles are matched, since `TPC at draft` is no draft."""

    LCF = "lcf"
    MTC = "mtc"
    TPC = "tpc"
    DISPLACEMENT = "displacement"
    DRAFT = "draft"


METRIC_UNITS = {Role.DRAFT: "m", Role.DISPLACEMENT: "t", Role.TPC: "t/cm", Role.LCF: "m", Role.MTC: "t m/cm"}
MOMENT_PER_DEGREE = "t m/deg"
_DIMENSIONS = {Role.DISPLACEMENT: ("t", "m3"), Role.TPC: ("t/cm", "t"), Role.MTC: ("t m/cm", MOMENT_PER_DEGREE, "t m")}
FEET_AND_INCHES = "ft-in"
MAX_TITLE_LENGTH = 200
_MAX_UNIT_WORDS = 5


def _compile_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-zа-я])(?:{pattern})(?![a-zа-я])")


_VOLUME = r"vol(?:umen?|m|t)?|∇|объ[её]м\w*|排水体积|排水體積|排水容積"
# Lower case and without accents. A unit that names the role is matched by look-ahead, so that it stays in the title.
_NAMES = {
    Role.LCF: r"l ?c ?f|xf|xcf|lca|(?:longitudinal )?cent(?:re|er|ro) (?:of |de |di )?(?:la )?(?:flo|flu|gall)\w+"
    r"|(?:wl|wasserlinien) ?schwerpunkt|хf|абсцисса ц\w+|漂心\w*|浮面心\w*|부면심|mid[. ]?f|⊗ ?f",
    Role.MTC: r"m ?t ?c|mctc?|mt(?=\.?1(?![.,]?0))|moment(?=/ ?(?:cm|in|deg))|mti|mtm|etm|mau"
    r"|mom(?:ent[oi]?)?(?: to)?(?: change| alter)? trim"
    r"|trimm?(?:ing)? ?mom\w*|einheitstrimm\w*|moment[oi]? (?:unita\w+|de asiento|d'assiette)|момент\w*"
    r"|(?:每?厘米)?[纵縱][倾傾]力矩|毎?センチトリムモーメント",
    Role.TPC: r"t ?p ?(?:cm?i?|i)|tp(?=1)|tc[im]|immersion|weight(?=/ ?(?:cm|in))"
    r"|(?=(?:t|lt|tonn?e?s?|toneladas|т) ?(?:/|per |par |por |pro |на )1? ?"
    r"(?:c|in|см))|число тонн|每?厘米吃水[吨噸][数數]|毎?センチ排水トン数?",
    Role.DISPLACEMENT: r"di?spl?(?:acement|acemt|ace|mt|t)?|disa|depl(?:acement|asement|asman)?|despl(?:azamiento)?"
    rf"|d[ei]slocamento|verdra(?:e?ngung)|waterverplaatsing|wypornosc|водоизм\w*|排水量|배수량|δ|∆|{_VOLUME}",
    Role.DRAFT: r"dra(?:f|ugh)ts?|drft|dft|tirant(?: d' ?eau)?|tiefgang|calados?|pescaggio|immersione|diepgang|dypgang"
    r"|djupgaende|dybgang|zanurzenie|осадка|吃水|喫水|흘수",
}
_NAME_PATTERNS = {
    role: re.compile(rf"(?<![a-zа-я])(?:{names})(?=(?:mld|ext|[sf]w|c?m|mm|ft|t)?(?![a-zа-я])|(?<![a-zа-я]))")
    for role, names in _NAMES.items()
}
_OTHER_QUANTITY = _compile_words(r"corr\w*|diff\w*|dwt|dead ?weight|light\w*|air|\+/-|~|±")
_OTHER_DRAFT = _compile_words(r"fwd|fore|forward|aft|[af]p|summer|max\w*|min\w*|design")
_DATUMS: dict[Datum, re.Pattern[str]] = {
    "moulded": _compile_words(
        r"mou?lded|mld|mould|(?:above |from )?base(?: ?line)?|bare(?: hull)?|(?:excl\w*|without) (?:shell|app)\w*"
        r"|hors membres|(?:de )?trazado|moldado|auf spanten|теор\w*|型"
    ),
    "extreme": _compile_words(
        r"ext(?:r|reme)?|total|full|(?:(?:bottom|underside|top) of |below )?keel|bok|usk|bk"
        r"|(?:incl\w*|with) (?:shell|app)\w*|габарит\w*|[总總]"
    ),
}
_DENSITY_UNIT = r"(?: ?(?:m?t|kg)/m\^?3)?"
_WATERS: dict[Water, re.Pattern[str]] = {
    "fresh": _compile_words(
        rf"fresh(?: ?water)?|f/?w|(?:eau )?douce|(?:agua )?(?:dulce|doce)|(?:frisch|suss)wasser|пресн\w*|淡水"
        rf"|(?:0[.,]99\d*|1[.,]00*(?!\d)|1000(?= ?kg/)){_DENSITY_UNIT}"
    ),
    "salt": _compile_words(
        rf"(?:salt|sea)(?: ?water)?|s/?w|(?:eau de )?mer|(?:agua )?sal(?:ada|gada|ee)|(?:see|salz)wasser|морск\w*|海水"
        rf"|1[.,]?02\d*{_DENSITY_UNIT}"
    ),
}
_TRIM = re.compile(r"trim\W{0,4}?([-+]?\d+(?:[.,]\d+)?) ?(?:m|ft)?(?![\w\"])|even keel")
_PER_LENGTH = re.compile(
    r"(?:(?<![\d,])(?<!\d\.)1|one|per|^ /) ?"
    r'(cm|см|centimet\w+|inch|in|"|m|met[er]+|(?:ft|foot)(?![-·.* ]+[lst]))(?![a-z])'  # `MT1 ft-tons` is not per foot
)
# Words in brackets that are no unit.
_FILLER = _compile_words(
    r"[a-z]|from|of|at|to|the|in|and|is|mean|a?mid\w*|ms|[af]p|aft|fwd|for\w+|perp\w*|pos\w*|neg\w*|ve|water|density"
    r"|sg|rho|weight|mass|quarter|ab(?:ou)?t|abaft|fr|ref|wrt|distance|plus|minus|ø|от|миделя"
)


@dataclass(frozen=True)
class Title:
    """`text` is normalized, without the role's name. `unit` is None if there is none, and may be an unknown one."""

    text: str
    unit: str | None
    per_length: str | None
    """The immersion or trim that a TPC or MTC is for, where the name gives it: `cm` for TPC, `in` for MT1."""
    datum: Datum | None
    water: Water | None
    is_volume: bool
    is_trimmed: bool


def normalize_title(title: str) -> str:
    """Return `title` in lower case and without accents, with `T.P.C.` as `tpc` and words separated by one space."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|_", " ", normalize_text(title[:MAX_TITLE_LENGTH])).casefold()
    text = unicodedata.normalize("NFC", re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", text)))
    text = re.sub(r"^(mean|keel|ext|extreme|total|[sf]w|(?:salt|sea|fresh)(?:water)?)(?=dra|dis)", r"\1 ", text)
    text = re.sub(r"(?<![a-z])([a-z])\.(?=(?:[a-z]|cm)(?![a-z]))", r"\1", text.replace("**", "^"))
    return " ".join(re.sub(r"(?:\bat|@) ?lcf\b|^lcf\s+(?=dra)", "", text).split())


def is_convertible(unit: str, target: str) -> bool:
    """Return True if `unit` is known and has the dimension of `target`."""
    try:
        return is_unit(unit) and bool(get_conversion_factor(unit, target, bare_ton="t"))
    except QuantityError:
        return False


def is_trimmed(text: str) -> bool:
    """Return True if `text` names a trim other than even keel, such as `Trim = -1.0 m`."""
    trims = [match[1] or "0" for match in _TRIM.finditer(text.casefold())]
    return bool(trims) and bool(re.search("[1-9]", trims[-1]))


@lru_cache(maxsize=4096)
def detect_role(title: str) -> Role | None:
    """Return the role that `title` names, by a word or by a symbol such as `T (m)` or `D SW`."""
    text = normalize_title(title)
    if _OTHER_QUANTITY.search(text):
        return None
    if role := next((role for role in Role if _NAME_PATTERNS[role].search(text)), None):
        return None if role is Role.DRAFT and _OTHER_DRAFT.search(text) else role
    if not (symbol := re.match(r"([tdтwv])m?(?![\w/'-])", text)):
        return None
    suffix = text[symbol.end() :].strip(" ,.")
    if symbol[1] in "dwv" and (detect_water(suffix) or _find_unit(suffix, ("t", "m3"))):
        return Role.DISPLACEMENT
    remainder = _remove_first_match(suffix, _DATUMS)[1].strip(" ,.")
    return Role.DRAFT if symbol[1] in "tdт" and (not remainder or is_convertible(remainder, "m")) else None


def parse_title(title: str, role: Role) -> Title:
    """Return what `title` states about a column of `role`."""
    text = normalize_title(title)
    remainder = _NAME_PATTERNS[role].sub(" ", text)
    if remainder == text:
        remainder = re.sub(r"^[tdтwv]m?(?!\w)", " ", text)
    per_length, qualifiers = None, remainder
    if role in (Role.TPC, Role.MTC):
        named = re.search(r"(?<![a-z])(?:(tpi|mti|mt\.?1(?! ?c?m))|t ?p ?c|tcm)|厘米", text)
        per_length = match[1] if (match := _PER_LENGTH.search(remainder)) else named and ("in" if named[1] else "cm")
    trimmed = role is not Role.MTC and is_trimmed(remainder)
    datum, remainder = _remove_first_match(_TRIM.sub(" ", remainder), _DATUMS)
    water, remainder = _remove_first_match(remainder, _WATERS)
    if role is Role.DRAFT and re.search(r"(ft|feet|')[-\s.,&/+]*(and )?(in|\")", remainder):
        unit: str | None = FEET_AND_INCHES
    elif not (unit := _find_unit(remainder, _DIMENSIONS.get(role, ("m",)))):
        brackets = re.findall(r"[(\[{]([^(\[{]*?)[)\]}]", _PER_LENGTH.sub(" ", remainder))
        if role is Role.LCF and _NAME_PATTERNS[role].search(text):  # nothing else in the table verifies an LCF's unit
            brackets.append(remainder)
        unit = next((part.strip() for part in brackets if re.search(r"[^\W\d]|%", _FILLER.sub("", part))), None)
        if role is Role.MTC and unit in ("mt", "t/cm", "mt/cm", "mt/m"):  # loose spellings of tonne-metres
            unit = None
    is_volume = role is Role.DISPLACEMENT and (
        not is_convertible(unit, "t") if unit else bool(_compile_words(f"{_VOLUME}|^v").search(text))
    )
    return Title(qualifiers, unit, per_length, datum, water, is_volume, trimmed)


def detect_water(text: str) -> Water | None:
    """Return the water that `text` names, or None if it names neither or both."""
    waters = [water for water, pattern in _WATERS.items() if pattern.search(normalize_title(text))]
    return waters[0] if len(waters) == 1 else None


def _remove_first_match[Key](text: str, patterns: dict[Key, re.Pattern[str]]) -> tuple[Key | None, str]:
    """Return the key of the first of `patterns` that occurs in `text`, and `text` without its matches."""
    matches = ((key, pattern.sub(" ", text)) for key, pattern in patterns.items() if pattern.search(text))
    return next(matches, (None, text))


def _find_unit(text: str, targets: tuple[str, ...]) -> str | None:
    """Return the longest run of words in `text` that is a unit of the dimension of one of `targets`."""
    segments = [re.sub(r"^\W*in (?=\w)| in (?=\w)", " ", part).split() for part in re.split(r"[()\[\]{},;:=]", text)]
    runs = (
        " ".join(words[start : start + length])
        for length in range(_MAX_UNIT_WORDS, 0, -1)
        for words in segments
        for start in range(len(words) - length + 1)
    )
    return next((run for run in runs if any(is_convertible(run, target) for target in targets)), None)
