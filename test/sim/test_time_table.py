"""A table reads the same however it was saved, and one that could mean two things is refused."""

import pytest

from aiefold import AiefoldError
from aiefold.sim.timing.time_table import MOST_ROWS, append_row, read_measurements


def read(tmp_path, text):
    (path := tmp_path / "times.csv").write_bytes(text.encode())
    return [(each.design, each.time_us, each.kernel_cycles) for each in read_measurements(path)]


@pytest.mark.parametrize(
    "text",
    [
        "design\ttime_us\tkernel_cycles\na.mlir\t1234.5\t\nb c.mlir\t80\t1200\n",
        '\ufeffDesign, Time (µs), cycles\r\n"a.mlir", "1,234.5", n/a\r\n\r\n,,\r\n"b c.mlir", 8e1, "1,200"',
        "sep=;\nOur times, May\ndesign;time_us;cycles\na.mlir;1.234,5\n# slow\nb c.mlir;80 us;1.200\n",
        "time_us\tparams\tdesign\n1 234,5\t\ta.mlir\ntime_us\tparams\tdesign\n80\tn=1 measured_cycles=1200\tb c.mlir\n",
    ],
)
def test_forms(tmp_path, text):
    assert read(tmp_path, text) == [("a.mlir", 1234.5, {}), ("b c.mlir", 80, {None: 1200})]


def test_three_decimals(tmp_path):
    assert read(tmp_path, "design\ttime_us\na\t234.567") == [("a", 234.567, {})]


def test_cycles_by_name(tmp_path):
    assert read(tmp_path, 'design,time_us,kernel_cycles\na,1.234,"zero = 5,mm=7"') == [
        ("a", 1.234, {"zero": 5, "mm": 7})
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,time_us\na,1", "no line names the columns"),
        ("design;Time (ms)\na;1", "has a column time_ms, and needs time_us"),
        ("design,time_us\n", "no rows"),
        ("design\ttime_us\na\t1,234", ":2:1: .*decimals or thousands"),
        ("design\ttime_us\na\t1.234", "decimals or thousands"),
        ("design,time_us\na,538,4", "more cells than the header"),
        ("design,time_us,time_us\na,1,2", "two columns time_us"),
        ("design,time_us\na,", "no time_us"),
        *((f"design,time_us\na,{bad}", "must be a number") for bad in ("0", "-3", "inf", "3 ms", "1.2.3")),
        pytest.param("design,time_us\n" + "a,1\n" * (MOST_ROWS + 1), "over the limit", id="long"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(AiefoldError, match=message):
        read(tmp_path, text)


def test_a_row_takes_the_form_of_its_table(tmp_path):
    (path := tmp_path / "times.csv").write_text("note;time_us;design\nold;2,5;a")
    append_row(path, {"design": "b;c", "time_us": "3.25", "bind": ""})
    assert path.read_text() == 'note;time_us;design\nold;2,5;a\n;3,25;"b;c"\n'
    with pytest.raises(AiefoldError, match="no column bind"):
        append_row(path, {"design": "b", "time_us": "3.25", "bind": "0=4"})
