"""The units that users type, and conversion between them with pint.

The registry holds only the units below. Pint's default one would read `mt` as a millitonne and `nm` as a nanometre.
"""

import re
import unicodedata
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from quaysight.ml.common.errors import BadInputError

if TYPE_CHECKING:
    import pint


class QuantityError(BadInputError):
    """Text is no number, or its unit is unknown, ambiguous or of the wrong dimension."""


class AmbiguousUnitError(QuantityError):
    """A bare `ton`, which may be metric, long or short."""


MAX_UNIT_LENGTH = 40

# Symbol: (pint definition, other spellings). Spellings are matched in lower case, and may end in a plural `s`.
_UNITS = {
    "m": ("[length]", "meter|metre|mètre|metro|metri|mtr|м|米|미터"),
    "dm": ("m / 10", "decimeter|decimetre"),
    "cm": ("m / 100", "centimeter|centimetre|см|厘米"),
    "mm": ("m / 1000", "millimeter|millimetre|мм|毫米"),
    "km": ("1000 * m", "kilometer|kilometre|км"),
    "ft": ("0.3048 * m", "foot|feet|pied|'|英尺"),
    "inch": ("ft / 12", 'in|inche|"'),
    "fathom": ("6 * ft", "ftm"),
    "nmi": ("1852 * m", "nm|nautical mile"),
    "kg": ("[mass]", "kilogram|кг"),
    "g": ("kg / 1000", "gr|gram|г"),
    "t": ("1000 * kg", "mt|tonne|metric tons?|metric tonne|m tons?|tonnen|tonelada|т|тонн|吨|噸|トン|톤"),
    "lb": ("0.45359237 * kg", "pound"),
    "lt": ("2240 * lb", "long ?tons?|l ?tons?|imperial ton|ton long"),
    "st": ("2000 * lb", "short ?tons?|s tons?|us ton"),
    "kilonewton": ("t / 9.80665", "kilo newton"),  # as a weight, under standard gravity
    "l": ("dm ** 3", "liter|litre|ltr|л"),
    "ml": ("cm ** 3", "cc"),
    "cbm": ("m ** 3", "cum|cu m|cub m|cubic meter|cubic metre|立方米|kl|kiloliter|kilolitre"),
    "gal": ("231 * inch ** 3", "gallon|us ?gal|us gallon|usg"),
    "igal": ("4.54609 * l", "(?:imp|imperial|uk) ?gal(?:lon)?"),
    "bbl": ("42 * gal", "barrel"),
    "cft": ("ft ** 3", "cu ?ft|cubic feet|cubic foot"),
    "s": ("[time]", "sec|second|秒"),
    "ms": ("s / 1000", "msec|millisecond"),
    "min": ("60 * s", "minute"),
    "h": ("60 * min", "hr|hour|ч"),
    "kn": ("nmi / h", "kt|knot|kno|knoten|noeud|nœud|nudo|уз|узл|节|節|노트"),
    "kph": ("km / h", "kmh|kmph"),
    "mph": ("5280 * ft / h", "miles per hour"),
    "mps": ("m / s", "meters per second|metres per second"),
    "deg": ("[angle]", "°|degree|decimal degree|degré|grado|град|度|도"),
    "rad": ("57.29577951308232 * deg", "radian"),
    "px": ("[pixel]", "pixel|pix"),
}
# Products and quotients that are written without an operator.
_COMPOUNDS = {"m/t": "t", "l/t": "lt", "s/t": "st", "m.t": "t", "l.t": "lt", "s.t": "st"}
_JOINED = {"tm": "t m", "mtm": "t m", "тм": "t m", "ftlt": "ft lt", "tfm": "t m", "tf": "t"}
# Spellings whose meaning depends on the target: `Tm` is also Spanish for tonnes, and `kN` may be knots.
_HOMONYMS = {("tm", "t"): "t", ("tm/cm", "t/cm"): "t/cm", ("kn", "kn"): "kn"}
_EXAMPLES = {
    "m": "m, cm, mm, ft or in",
    "t": "t, kg, LT or ST (multiply a volume by its density first)",
    "t/m3": "t/m3, kg/m3 or kg/l",
    "kn": "kn, km/h or m/s",
    "deg": "deg or rad",
    "s": "s, ms, min or h",
}
_SYMBOL = re.compile(
    "(?:" + "|".join(f"(?P<{symbol}>(?:{names})s?|{symbol}s?)" for symbol, (_, names) in _UNITS.items()) + ")"
    r"(?![^\W\d])(?:\^|\*\*)?(?P<power>-?[1-3])?"
)
_SEPARATOR = re.compile(r"[\s.*·⋅\N{MULTIPLICATION SIGN}_-]+")
_BARE_TON = re.compile(r"tons?(?![^\W\d])")


def normalize_text(text: str) -> str:
    """Return `text` stripped, with full-width forms, dashes, primes and curly quotes as their ASCII equivalents."""
    if text.isascii():
        return text.strip()
    # NFKC alone would join the whole part of 6½ to its numerator, and turn the ordinal sign of 12º into a letter.
    spaced = re.sub("[¼½¾⅛⅜⅝⅞]", r" \g<0>", text).replace("º", "°").replace("\N{ACUTE ACCENT}", "'")
    return unicodedata.normalize("NFKC", spaced).translate(_ASCII_PUNCTUATION).strip()


_ASCII_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\u2014", "-")
    | dict.fromkeys("\u2018\u2019\u2032", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | {"\u2044": "/", "\ufeff": None, "\u200b": None}
)


@lru_cache(maxsize=1024)
def parse_unit(text: str, bare_ton: str | None = None) -> tuple[tuple[str, int], ...]:
    """Return the sorted (symbol, exponent) factors of a unit such as `t·m/cm`, `ft-LT/in` or `m³`.

    `bare_ton` is the symbol (`t`, `lt` or `st`) that a bare `ton` stands for, where the context settles it.
    """
    unit = re.sub(r"kN(?![a-z])|(?i:kn(?=[ .·*-]?m\b))", "kilonewton ", normalize_text(text[: MAX_UNIT_LENGTH + 1]))
    unit = re.sub(r"^tm(?=[ .·*-]m)", "t", unit.casefold().strip("()[]{} .").replace("''", '"'))
    unit = re.sub(r"^[mls][/.]t(?![a-z])", lambda match: _COMPOUNDS[match[0]], unit)
    unit = re.sub(r"[^\W\d_]+", lambda match: _JOINED.get(match[0], match[0]), unit)
    exponents: dict[str, int] = {}
    parts = [unit] if _SYMBOL.fullmatch(unit) else re.split(r"/| per ", unit)
    for index, part in enumerate(parts):
        remainder = _SEPARATOR.sub(" ", re.sub(r"(?<=[a-z])\^?-(?=1\b)", "^~", part)).replace("~", "-").strip(" ()")
        while True:
            if remainder in ("ms", "mts"):  # `ms` is no plural of m, and `mts` is Spanish for metres
                symbol, power, end = remainder.replace("mts", "m"), 1, len(remainder)
            elif match := _match_longest_symbol(remainder):
                symbol = next(name for name in _UNITS if match[name] is not None)
                power, end = int(match["power"] or 1), match.end()
            elif ton := _BARE_TON.match(remainder):
                if bare_ton is None:
                    raise AmbiguousUnitError(f"unit {text!r} is ambiguous; write t (tonnes), LT (long tons) or ST")
                symbol, power, end = bare_ton, 1, ton.end()
            else:
                raise QuantityError(f"unit {text[:MAX_UNIT_LENGTH]!r} is unknown")
            exponents[symbol] = exponents.get(symbol, 0) + (-power if index else power)
            if not (remainder := remainder[end:].strip()):
                break
    return tuple(sorted(exponents.items()))


def _match_longest_symbol(text: str) -> re.Match[str] | None:
    """Match the longest run of leading words that spells one unit, so that `m tons` is not m times tons."""
    ends = [space.start() for space in re.finditer(" ", text)]
    return next(filter(None, (_SYMBOL.fullmatch(text, 0, end) for end in (len(text), *reversed(ends)))), None)


def is_unit(text: str) -> bool:
    """Return True if `text` spells a known unit, or the ambiguous `ton`."""
    try:
        return bool(parse_unit(text, "t"))
    except QuantityError:
        return False


@lru_cache(maxsize=1024)
def get_conversion_factor(unit: str, target: str, *, bare_ton: str | None = None) -> float:
    """Return the factor that converts a value in `unit` to `target`. Raise QuantityError if there is none."""
    advice, target_factors = f"use {_EXAMPLES.get(target, f'a unit such as {target}')}", parse_unit(target)
    if not is_unit(unit):
        raise QuantityError(f"unit {unit[:MAX_UNIT_LENGTH]!r} is unknown; {advice}")
    source_factors = parse_unit(_HOMONYMS.get((unit.casefold(), target), unit), bare_ton)
    if source_factors == target_factors:  # the common case does without pint's import, which takes 0.2 s
        return 1.0
    registry = _build_registry()
    ratio = registry.Quantity(1.0)
    for sign, factors in ((1, source_factors), (-1, target_factors)):
        for symbol, exponent in factors:
            ratio *= registry.Quantity(1.0, symbol) ** (sign * exponent)
    if not ratio.dimensionless:
        raise QuantityError(f"unit {unit!r} cannot be converted to {target}; {advice}")
    return float(f"{ratio.to_root_units().magnitude:.15g}")


@cache
def _build_registry() -> pint.UnitRegistry[Any]:
    import pint

    registry: pint.UnitRegistry[Any] = pint.UnitRegistry(None)
    for symbol, (definition, _) in _UNITS.items():
        registry.define(f"{symbol} = {definition}")
    return registry
