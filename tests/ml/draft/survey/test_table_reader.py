import time
import zipfile

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from quaysight.ml.common.errors import QuaysightError
from support.surveys import (
    CARGO_T,
    DISPLACEMENTS_T,
    FOOT_M,
    HEADER,
    LONG_TON_T,
    ROWS,
    SHORT_TON_T,
    assert_control_result,
    make_condition,
    run_survey,
    scale_rows,
    write_csv,
    write_workbook,
)

TPI, MT1 = LONG_TON_T / 2.54, LONG_TON_T * FOOT_M / 2.54
IMPERIAL_ROWS = scale_rows(FOOT_M, LONG_TON_T, TPI, FOOT_M, MT1)
TRIMMED_ROWS = [[draft, tonnes + 150, *rest] for draft, tonnes, *rest in ROWS]


def insert_column(index, factor):
    """Return ROWS with a multiple of the displacement inserted at `index`."""
    return [[*row[:index], round(row[1] * factor, 3), *row[index:]] for row in ROWS]


def format_drafts(template):
    """Return IMPERIAL_ROWS with their drafts as feet and inches. A `|` in `template` separates cells."""
    return [[*template.format(int(row[0]), row[0] % 1 * 12).split("|"), *row[1:]] for row in IMPERIAL_ROWS]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("draft_m|displacement_t|tpc|lcf_m|mtc", ROWS),
        ("DRAUGHT|DISP.|T.P.C.|L.C.F.|MCTC", ROWS),
        ("Mean draft in m|DisplacementSW|Tonnes per cm|LCF (m, +fwd)|Moment to change trim 1 cm (t-m)", ROWS),
        ("meandraft|SWDisp|TP1cm|LCF (A- F+)|MCT/cm", ROWS),
        ("Draft at LCF|Displ|TPC|LCF fwd of midship|MTC", ROWS),
        ("T (m)|Δ (MT)|TPC (MT)|LCF (from midship)|MCT 1cm (MT-M)", ROWS),
        ("Draft (bottom of keel)|Displ (tons)|TPC (tons/cm)|LCF|MTC (t/m)", ROWS),
        ("Tirant d'eau (m)|Déplacement (t)|TPC|LCF (m)|MTC (t.m/cm)", ROWS),
        ("Tiefgang [m]|Verdrängung [t]|t/cm|LCF|Trimmmoment [tm/cm]", ROWS),
        ("Calado (m)|Desplazamiento (t)|TCI|Centro de flotación|Momento unitario", ROWS),
        ("Осадка, м|Водоизмещение, т|q, т/см|Xf, м|Момент, тм/см", ROWS),
        ("吃水(m)|排水量(t)|每厘米吃水吨数|漂心距中(m)|每厘米纵倾力矩", ROWS),
        ("Calado (m)|Desplazamiento (Tm)|TCI (Tm/cm)|LCF|Momento unitario (Tm·m/cm)", ROWS),
        ("LCF\nDraft|Displacement\nWeight(MT)|Weight/\ncm|LCF|Moment/\ncm trim", ROWS),
        ("Draft Amidships m|Displacement t|Draft at LCF m|TPc|LCF|MTc", [[*r[:2], r[0], *r[2:]] for r in ROWS]),
        ("Draft|Displ|TPC|LCF|MCT (kNm/cm)", scale_rows(mtc=1 / 9.80665)),
        ("Draft|Displ|TPC|LCF|MTcm (MT-m/deg)", scale_rows(mtc=1 / 314.1912)),
        ('Draft (ft)|Displ (LT)|TPI|LCF|M.T.1"', IMPERIAL_ROWS),
        ("Draft (ft)|Displ (LT)|TPI|LCF|MT1\nft-tons", IMPERIAL_ROWS),
        ("Draft|Displ|TPC|LCF|MTC", scale_rows(draft=0.01)),
        ("Draft (ft)|Displacement (t)|TPC|LCF (ft)|MTC (t.m/cm)", scale_rows(draft=FOOT_M, lcf=FOOT_M)),
        ("Draft (m)|Displacement (long tons)|TPC|LCF (m)|MTC", scale_rows(displacement=LONG_TON_T)),
        ("Draft (m)|Displacement (tons)|TPC|LCF (m)|MTC", scale_rows(displacement=LONG_TON_T)),
        ("Draft (m)|Displacement volume (m3)|TPC|LCF (m)|MTC", scale_rows(displacement=1.025)),
        ("Draft (m)|Displ. FW|TPC|LCF (m)|MTC", scale_rows(displacement=1.025)),
        ("Draft (m)|Displacement (t)|TPC|LCF (m)|MCT (t.m/m)", scale_rows(mtc=0.01)),
        ("Draft (m)|Displacement (t)|TPC|LCF (m)|MCT", scale_rows(mtc=0.01)),
        ("Draft (ft)|Displacement (LT)|TPI|LCF (ft)|MT1 (ft-LT/in)", IMPERIAL_ROWS),
        ("Draft|Displacement (L.T.)|Tons per inch|LCF|MTI (ft-tons)", IMPERIAL_ROWS),
        ("Draft|Displ (LT)|TPI|LCF|MT1", format_drafts("{}' {:.4f}\"")),
        ("Draft (ft-in)|Displ (LT)|TPI|LCF|MT1", format_drafts("{}-{:07.4f}")),
        ("Draft (ft)|Draft (in)|Displ (LT)|TPI|LCF|MT1", format_drafts("{}|{:.4f}")),
        ("Draft (ft)|Draft (m)|Displ|TPC|LCF|MTC", [[round(row[0] / FOOT_M, 2), *row] for row in ROWS]),
        ("Draft|Displ. volume (m3)|DSPL (t)|TPC|LCF|MTC", insert_column(1, 0.99 / 1.025)),
        ("Draft|Displ. mld|Ext. displ.|TPC|LCF|MTC", insert_column(1, 0.994)),
        ("DRAFT|D FW|D SW|TPC|LCF|MCTC", insert_column(1, 1 / 1.025)),
        ("Draft|Displ|Displ|TPC|LCF|MTC", insert_column(1, 1 / 1.025)),
        ("Draft|Displ, t, trim -2 m|Displ, t, trim 0 m|TPC|LCF|MTC", insert_column(1, 1.004)),
        (
            "Draft|Displ|TPC|LCF|MTC",
            [[f"{d} m", f"{w:,} t", tpc, f"{abs(x)} {'FA'[x < 0]}", m] for d, w, tpc, x, m in ROWS],
        ),
    ],
)
def test_read_hydrostatics_settles_meaning_and_unit(tmp_path, header, rows):
    assert_control_result(run_survey(tmp_path, table=[header.split("|"), *rows]))


@pytest.mark.parametrize(
    ("header", "rows", "message", "settings"),
    [
        (
            "Draft (ft)|Displacement (tons)|TPI|LCF (ft)|MT1",
            IMPERIAL_ROWS,
            "in t or .* in lt .*hydrostatics_units",
            {"hydrostatics_units": {"displacement": "long tons"}},
        ),
        *(
            (header, IMPERIAL_ROWS, "in t or .* in lt", {"hydrostatics_units": {"displacement": "LT"}})
            for header in ("Draft (ft)|Displ (T)|TPI|LCF|MT1", "Draft (ft)|Displ (T)|TPI (T/in)|LCF|MT1")
        ),
        (
            "Draft|Displacement|TPC|LCF|MTC",
            scale_rows(displacement=1.025),
            "rises 0.976 times",
            {"hydrostatics_units": {"displacement": "m3"}},
        ),
        (
            "Draft (ft)|Displ (t)|TPC|LCF|MTC",
            scale_rows(draft=FOOT_M, lcf=FOOT_M),
            "the lcf could be",
            {"hydrostatics_units": {"LCF": "ft"}},
        ),
        ("Draft|Displ|TPC|LCF % Lpp|MTC", ROWS, "'% lpp', which is unknown", {"hydrostatics_units": {"lcf": "m"}}),
        ("Draft|Displ|TPC|LCF (yards)|MTC", ROWS, "'yards', which is unknown", {"hydrostatics_units": {"lcf": "m"}}),
        (
            "Draft|Displ one|Displ two|TPC|LCF|MTC",
            insert_column(1, 0.996),
            r"'Displ one' \(column B\) .* 'Displ two' .*hydrostatics_columns",
            {"hydrostatics_columns": {"displacement": "column C"}},
        ),
        (
            "Syväys (m)|Uppouma (t)|TPC|LCF|MTC",
            ROWS,
            "no header with a draft.*Syväys",
            {"hydrostatics_columns": {"draft": "syväys", "displacement": "Uppouma (t)"}},
        ),
        (
            "2.5|10312.5|42.5|1|450",
            ROWS,
            "no header with a draft",
            {"hydrostatics_columns": {"draft": 1, "displacement": 2, "tpc": 3, "lcf": 4, "mtc": 5}},
        ),
        (
            "Draft|Displ|TPC|LCF (+ aft)|MTC",
            scale_rows(lcf=-1),
            "is midship_positive_aft, but lcf_reference",
            {"lcf_reference": "midship_positive_aft"},
        ),
    ],
)
def test_read_hydrostatics_names_the_key_that_settles_a_column(tmp_path, header, rows, message, settings):
    table = [header.split("|"), *rows]
    with pytest.raises(QuaysightError, match=message):
        run_survey(tmp_path, table=table)
    assert_control_result(run_survey(tmp_path, table=table, **settings))


@pytest.mark.parametrize(
    ("caption", "flag"),
    [("Trim = 2.0 m", "corrected twice"), ("In fresh water", "table_density is 1.025"), ("Moulded drafts", "keel")],
)
def test_read_hydrostatics_flags_a_caption_that_contradicts_the_survey(tmp_path, caption, flag):
    assert flag in run_survey(tmp_path, table=[[caption], HEADER, *ROWS])[0]["flags"]


def test_read_hydrostatics_uses_the_column_for_table_density(tmp_path):
    table = [["Draft", "Displ FW", "Displ SW", "TPC", "LCF", "MTC"], *insert_column(1, 1 / 1.025)]
    rows = run_survey(tmp_path, table=table, table_density=1)
    assert rows[1]["cargo_t"] == pytest.approx(CARGO_T, abs=2) and not rows[1]["flags"]


def test_read_hydrostatics_adds_the_keel_to_moulded_drafts(tmp_path):
    rows = [[round(draft - 0.018, 3), *rest] for draft, *rest in ROWS]
    moulded, report = [["Draft moulded (m)", *HEADER[1:]], *rows], tmp_path / "report.html"
    assert_control_result(run_survey(tmp_path, table=moulded, keel_thickness="18 mm", report=report))
    assert "0.018 m of keel added" in report.read_text()
    assert_control_result(run_survey(tmp_path, table=[HEADER, *rows], keel_plate_mm=18, table_drafts="moulded"))
    assert_control_result(run_survey(tmp_path, table=[["Draft ext.", *HEADER[1:]], *ROWS], keel_thickness_m=0.018))
    assert "add keel_thickness_m" in run_survey(tmp_path, table=moulded)[0]["flags"]
    with pytest.raises(QuaysightError, match="table_drafts: moulded"):
        run_survey(tmp_path, keel_thickness="18 mm")


LAYOUTS = {
    "unfilled rows": {"hydro": [HEADER, [2], [2.5, 0, 0, 0, 0], *ROWS, [13.5, "#N/A", "-"], [14]]},
    "lookup sheet": {
        "calc": [[*HEADER, "MTC+/-", "MTC ~"], *([*row, 1, 2] for row in ROWS[4:6])],
        "h": [HEADER, *ROWS],
    },
    "excerpt sheet": {"calc": [HEADER, *ROWS[4:6]], "hydro": [HEADER, *ROWS]},
    "stale excerpt": {"calc": [HEADER, *TRIMMED_ROWS[4:6]], "hydro": [HEADER, *ROWS]},
    "sheet per trim": {"Trim -1.0": [HEADER, *TRIMMED_ROWS], "Trim 0": [HEADER, *ROWS]},
    "block per trim": {"h": [["Trim = 1 m"], HEADER, *TRIMMED_ROWS, [], ["Even keel"], HEADER, *ROWS]},
    "sheet per page": {"1": [HEADER, *ROWS[:12]], "2": [HEADER, *ROWS[10:]]},
    "two systems": {"SI": [HEADER, *ROWS], "US": [["Draft", "Displ (LT)", "TPI", "LCF", "MT1"], *IMPERIAL_ROWS]},
    "side by side": {"h": [HEADER * 2, *(left + right for left, right in zip(ROWS[:10], ROWS[10:], strict=False))]},
    "trim column": {"h": [["Trim (m)", *HEADER], *([1, *row] for row in TRIMMED_ROWS), *([0, *row] for row in ROWS)]},
    "side column": {"h": [[*HEADER[:4], None, "MTC"], *([*r[:3], abs(r[3]), "FA"[r[3] < 0], r[4]] for r in ROWS)]},
    "transposed": {"h": list(zip(HEADER, *ROWS, strict=True))},
    "column numbers": {"h": [HEADER, [1, 2, 3, 4, 5], *ROWS[::-1]]},
    "notes": {"h": [["Draft survey", "MV Aurora"], HEADER, *ROWS[:9], ["Page", 2], *ROWS[9:], [], [5.6, 1.5]]},
    "merged header": {
        "h": [
            ["Draft", "Displacement", None, "TPC", "LCF", "MTC"],
            [None, "FW", "SW"],
            ["(m)", "(t)", "(t)", "(t/cm)", "(m)", "(tm)"],
            *insert_column(1, 0.98 / 1.025),
        ]
    },
    "group above header": {
        "h": [[None, "Moulded", "Extreme"], ["Draft", "Displ", "Displ", "TPC", "LCF", "MTC"], *insert_column(1, 0.996)]
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_hydrostatics_finds_the_table_in_a_workbook(tmp_path, layout):
    assert_control_result(run_survey(tmp_path, hydrostatics=write_workbook(tmp_path / "t.xlsx", LAYOUTS[layout])))


def test_read_hydrostatics_lists_sheets_that_differ(tmp_path):
    name = write_workbook(tmp_path / "t.xlsx", {"A": [HEADER, *TRIMMED_ROWS], "B": [HEADER, *ROWS]})
    with pytest.raises(QuaysightError, match=r"sheet 'A'.*sheet 'B'.*hydrostatics_sheet"):
        run_survey(tmp_path, hydrostatics=name)
    with pytest.raises(QuaysightError, match="no sheet 'C'"):
        run_survey(tmp_path, hydrostatics=name, hydrostatics_sheet="C")
    assert_control_result(run_survey(tmp_path, hydrostatics=name, hydrostatics_sheet="b"))


def test_read_hydrostatics_reads_german_text_with_repeated_headers(tmp_path):
    body = [[f"{cell:,.3f}".translate(str.maketrans(",.", ".,")) for cell in row] for row in ROWS[::-1]]
    rows = [["Hydrostatics, even keel"], [], HEADER, *body[:9], HEADER, *body[9:], ["Page", 2]]
    assert_control_result(run_survey(tmp_path, hydrostatics=write_csv(tmp_path / "t.csv", rows, ";", "utf-16")))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([5.5, "23.5.12", 45.5, -0.2, 510], "row 23, displacement: .* not a number"),
        ([5.5, 23_000, 45.5, -0.2, 510], "a second, different displacement"),
        ([13.5, 63, 112.5, 53.5, -3.4, 670], "more cells than the header"),
    ],
)
def test_read_hydrostatics_names_a_malformed_row(tmp_path, row, message):
    with pytest.raises(QuaysightError, match=message):
        run_survey(tmp_path, table=[HEADER, *ROWS, row])


def test_read_hydrostatics_ignores_padding_and_stray_cells_promptly(tmp_path):
    name = write_workbook(tmp_path / "t.xlsx", {"hydro": [HEADER, *ROWS]}, {"Z1048576": "x", "XFD3": 1})
    start = time.process_time()
    assert_control_result(run_survey(tmp_path, hydrostatics=name))
    assert_control_result(run_survey(tmp_path, table=[HEADER + [""] * 16_379, *ROWS * 40]))
    assert time.process_time() - start < 3


def test_read_hydrostatics_ignores_a_stray_ods_cell(tmp_path):
    def format_row(cells, attribute=""):
        kinds = {
            True: 'office:value-type="string" office:string-value',
            False: 'office:value-type="float" office:value',
        }
        xml = "".join(f'<table:table-cell {kinds[isinstance(c, str)]}="{c}"></table:table-cell>' for c in cells)
        return f"<table:table-row {attribute}>{xml or '<table:table-cell/>'}</table:table-row>"

    gap = format_row([], 'table:number-rows-repeated="1048000"')
    rows = "".join([*map(format_row, [HEADER, *ROWS]), gap, format_row(["x"] * 30)])
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<content><table:table table:name="a">{rows}</table:table></content>')
    assert_control_result(run_survey(tmp_path, hydrostatics="t.ods"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "x\n" * 20_000, "no header"),
        ("t.csv", "x\n" * 400_000, "limit of 300000 lines"),
        ("t.xlsx", "PK damaged", "cannot be opened"),
    ],
    ids=["no table", "too long", "damaged"],
)
def test_read_hydrostatics_refuses_other_files_promptly(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    start = time.process_time()
    with pytest.raises(QuaysightError, match=message):
        run_survey(tmp_path, hydrostatics=name)
    assert time.process_time() - start < 2


LENGTHS = {"m": 1, "ft": FOOT_M, "cm": 0.01, "mm": 0.001}
WEIGHTS = {"t": 1, "MT": 1, "long tons": LONG_TON_T, "short tons": SHORT_TON_T, "m³": 1.025, "cu ft": 1.025 * FOOT_M**3}
TPCS = {("TPC", "t/cm"): 1, ("TPI", "LT/in"): TPI, ("TPI", "t/in"): 1 / 2.54}
MTCS = {("MTC", "t·m/cm"): 1, ("MCT", "t.m/m"): 0.01, ("MT1", "ft-LT/in"): MT1}
LCF_REFERENCES = {
    "midship_positive_forward": (0, 1),
    "midship_positive_aft": (0, -1),
    "forward_of_aft_perpendicular": (90, 1),
    "aft_of_forward_perpendicular": (90, -1),
}


@settings(max_examples=100)
@given(st.randoms(use_true_random=True))
def test_survey_gives_one_ship_the_same_tonnes_or_an_error(tmp_path_factory, rng):
    """Draws the units, which of them are stated, the signs, the column order, the layout and the file format."""
    directory = tmp_path_factory.mktemp("ship")
    draft, weight, tpc, mtc, reference = (rng.choice(list(x)) for x in (LENGTHS, WEIGHTS, TPCS, MTCS, LCF_REFERENCES))
    lcf = rng.choice(["m", "ft"])
    names, units = ["Draught", "Displ.", tpc[0], "LCF", mtc[0]], [draft, weight, tpc[1], lcf, mtc[1]]
    # A TPI without a unit is in the displacement's tons, and an LCF without one is in the draft's system.
    is_implied = [True, True, tpc[0] == "TPC" or "long" in weight, (lcf == "ft") == (draft == "ft"), True]
    units = ["" if implied and rng.random() < 0.25 else unit for unit, implied in zip(units, is_implied, strict=True)]
    is_complete = all(units)
    origin, sign = LCF_REFERENCES[reference]
    rows = scale_rows(LENGTHS[draft], WEIGHTS[weight], TPCS[tpc], LENGTHS[lcf], MTCS[mtc])[:: rng.choice([1, -1])]
    rows = [[*row[:3], round(origin / LENGTHS[lcf] + sign * row[3], 5), row[4]] for row in rows]
    template = rng.choice(["{} ({})", "{} [{}]", "{}, {}", "{} {}", None])
    titles = [
        template.format(name, unit) if template and unit else name for name, unit in zip(names, units, strict=True)
    ]
    order = rng.sample(range(5), 5)
    table = [[row[index] for index in order] for row in (titles, *([] if template else [units]), *rows)]
    table = [["MV Aurora"], []] * rng.randrange(2) + table
    if rng.random() < 0.2:
        name = write_workbook(directory / "t.xlsx", {"hydro": table})
    elif rng.random() < 0.5:
        table = [[cell if isinstance(cell, str) else f"{cell:.5f}".replace(".", ",") for cell in row] for row in table]
        name = write_csv(directory / "t.csv", table, ";")
    else:
        name = write_csv(directory / "t.csv", table, rng.choice(",\t"))
    unit = rng.choice(list(LENGTHS))
    conditions = [
        make_condition([f"{draft / LENGTHS[unit]:.5f} {unit}" for draft in drafts], deductibles_t=f"{tonnes * 1000} kg")
        for drafts, tonnes in (([4, 4, 5.5, 5.5, 7, 7], 12_000), ([10, 10, 10.5, 10.5, 11, 11], 500))
    ]
    try:
        results = run_survey(directory, *conditions, hydrostatics=name, lcf_reference=reference)
    except QuaysightError as error:
        event("refused")
        assert not is_complete and "hydrostatics_units" in str(error)
    else:
        assert [row["displacement_t"] for row in results] == pytest.approx(DISPLACEMENTS_T, abs=1)


@pytest.mark.parametrize("title", ["MID.F (M)", "⊗F"])
def test_read_hydrostatics_takes_f_for_flotation(tmp_path, title):
    table = [[*HEADER[:3], title, "MTC"], *scale_rows(lcf=-1)]
    assert_control_result(run_survey(tmp_path, table=table, lcf_reference="midship_positive_aft"))


@pytest.mark.parametrize(
    ("encoding", "titles"), [("cp1251", "Осадка|Водоизмещение"), ("gbk", "吃水|排水量"), ("cp949", "흘수|배수량")]
)
def test_read_hydrostatics_reads_legacy_encodings(tmp_path, encoding, titles):
    name = write_csv(tmp_path / "t.csv", [[*titles.split("|"), *HEADER[2:]], *ROWS], encoding=encoding)
    assert_control_result(run_survey(tmp_path, hydrostatics=name))
