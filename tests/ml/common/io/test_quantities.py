import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import (
    QuantityError,
    detect_decimal_mark,
    get_conversion_factor,
    parse_number,
    parse_quantity,
    split_header,
)
from quaysight.ml.common.io.text import find_table, parse_delimited_rows

LONG_TON_T = 1.0160469088


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, 1234.5) for text in ("1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1'234.5", "1,2345e3")],
        *[(text, -3.2) for text in ("-3.2", "\u22123,2", "(3.2)", "3.2-", "- 3.2", "\uff0d\uff13.\uff12")],
        ("1.234", 1.234),
        ("0,123", 0.123),
        ("1,23,456.5", 123456.5),
        ("1,234,567", 1234567),
        ("1\u00a0234", 1234),
        ("010", 10),
    ],
)
def test_parse_number_reads_regional_spellings(text, expected):
    assert parse_number(text) == expected


@pytest.mark.parametrize(
    "text", ["", "-", "nan", "inf", "1e999", "8.7-9", "1_000", "1.2.3", "12 5", "1/2", "5 m", "--1", "1,2,3", "0x10"]
)
def test_parse_number_rejects_malformed_text(text):
    with pytest.raises(QuantityError, match="not a number"):
        parse_number(text)


def test_parse_number_needs_context_for_an_ambiguous_comma():
    with pytest.raises(QuantityError, match=r"may be 1\.234 or 1234"):
        parse_number("1,234")
    assert parse_number("1,234", ",") == parse_number("1,234", bounds=(0, 35)) == 1.234
    assert parse_number("1,234", ".") == parse_number("1.234", ",") == 1234


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        *[
            (text, "m", 3.81)
            for text in (
                *("3,81 m", "381cm", "3 m 81 cm", "3810 MM", "12.5 ft", "12.5'", "12½ feet", "150 in", "3.81 mts"),
                *("12' 6\"", "12'6\"", "12'-06\"", "12 ft 6 in", "12ft6in", "12' 6", "12\u2032 6\u2033", "12' 6''"),
                "12 ft. 6 in.",
            )
        ],
        ("12' 6 1/2\"", "m", 3.8227),
        ("12ft 3in", "m", 3.7338),
        ("-2' 6\"", "m", -0.762),
        ("900 long tons", "t", 900 * LONG_TON_T),
        ("1,200.5 M/T", "t", 1200.5),
        ("1025 kg/m³", "t/m3", 1.025),
        ("1.025 g/cm3", "t/m3", 1.025),
        ("18.52 km/h", "kn", 10),
        ("10 kts", "kn", 10),
        ("35° 04.8' N", "deg", 35.08),
        ("W 1°15'00\"", "deg", -1.25),
        ("33.5 S", "deg", -33.5),
        ("250 ms", "s", 0.25),
    ],
)
def test_parse_quantity_converts_to_target(text, target, expected):
    assert parse_quantity(text, target) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("12 cubits", "m", "unknown"),
        ("12 t", "m", "cannot be converted"),
        ("900 tons", "t", "ambiguous"),
        ("12' 14\"", "m", "not a number"),
        ("6 in 12 ft", "m", "not a number"),
        ("7 m 25", "m", "not a number"),
        ("7-8", "m", "not a number"),
    ],
)
def test_parse_quantity_rejects_what_it_does_not_recognize(text, target, message):
    with pytest.raises(QuantityError, match=message):
        parse_quantity(text, target)


@pytest.mark.parametrize(
    ("unit", "target", "expected"),
    [
        *[(unit, "t*m/cm", 1) for unit in ("t-m/cm", "tm/cm", "MT·M/CM", "t.m/cm", "m-t/cm", "tonne metres per cm")],
        ("t.m/m", "t*m/cm", 0.01),
        ("ft-LT/in", "t*m/cm", 0.12 * LONG_TON_T),
        ("LT/in", "t/cm", LONG_TON_T / 2.54),
        ("cu. ft", "m3", 0.3048**3),
        ("m s-1", "kn", 3600 / 1852),
        ("M.Tons", "t", 1),
    ],
)
def test_get_conversion_factor_reads_compound_units(unit, target, expected):
    assert get_conversion_factor(unit, target) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Draft (ft)", ("Draft", "ft")),
        ("Displ. (SW) [LT]", ("Displ. (SW)", "LT")),
        ("speed_km_h", ("speed", "km_h")),
        ("LCF, m", ("LCF", "m")),
        ("Length in feet", ("Length", "feet")),
        ("Draft (cubits)", ("Draft", "cubits")),
        ("Ship name", ("Ship name", None)),
    ],
)
def test_split_header_separates_the_unit(header, expected):
    assert split_header(header) == expected


def test_detect_decimal_mark_uses_only_unambiguous_cells():
    assert detect_decimal_mark(["1,234", "12,5", "a.jpg", "04.06.2022"]) == ","
    assert detect_decimal_mark(["1,234", "12.5 m"]) == "."
    assert detect_decimal_mark(["1,234"]) is detect_decimal_mark(["1,5", "2.5"]) is None


@given(
    st.floats(-1e7, 1e7).map(lambda value: round(value, 2)),
    st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]),
    st.sampled_from([("m", 1), ("ft", 0.3048), ("cm", 0.01), ("Inches", 0.0254)]),
)
def test_parse_quantity_inverts_formatting(value, separators, unit):
    text = f"{value:,.2f}".translate(str.maketrans(dict(zip(",.", separators, strict=True))))
    assert parse_quantity(f"{text} {unit[0]}", "m") == pytest.approx(value * unit[1])


@given(st.text("0123456789.,'\" -+()/eEmftinN°½", max_size=14), st.sampled_from(["m", "deg", "t", None]))
def test_parse_quantity_raises_only_quantity_errors(text, target):
    try:
        value = parse_quantity(text, target)
    except QuantityError:
        return
    assert abs(value) < float("inf")


def test_find_table_takes_units_from_the_header_a_unit_row_or_the_cell():
    rows = parse_delimited_rows("Title\nFile;Draft;Height (ft)\n-;cm;\na.jpg;712,5;10\nb.jpg;7 m;1 m\n")
    table = find_table(rows, {"file": "file", "draft": "draft", "height": "height"}, ["file", "draft"])
    values = [table.get_quantity(row, key, "m") for row in table.rows for key in ("draft", "height")]
    assert values == pytest.approx([7.125, 3.048, 7, 1])


@pytest.mark.parametrize("text", ["draft (m),draft (ft)\n1,2", "draft (m),x\nft,\n1,2"])
def test_find_table_rejects_an_unsettled_column(text):
    with pytest.raises(BadInputError, match="ft"):
        find_table(parse_delimited_rows(text), {"draft": "draft"}, ["draft"])


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("2 kl", "m3", 2),
        ("1 US gal", "l", 3.785411784),
        ("1 imp gal", "l", 4.54609),
        ("1 bbl", "l", 158.987294928),
        ("9.80665 kN", "t", 1),
        ("9.80665 kNm/cm", "t m/cm", 1),
        ("10 kN", "kn", 10),
        ("5 Tm", "t", 5),
        ("5 Tm·m/cm", "t m/cm", 5),
        ("500 tm/m", "t m/cm", 5),
    ],
)
def test_parse_quantity_converts_volumes_forces_and_homonyms(text, target, expected):
    assert parse_quantity(text, target) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("5 cubits", "m", "use m, cm"),
        ("5 leagues", "kn", "use kn, km/h"),
        ("5 gal", "t", "by its density"),
        ("352OO", "t", "not a number"),
    ],
)
def test_parse_quantity_advises_for_the_target(text, target, message):
    with pytest.raises(QuantityError, match=message):
        parse_quantity(text, target)
