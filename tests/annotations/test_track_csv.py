import io
import math

from tracker.annotations.track_csv import CsvEncoder, JsonLinesEncoder, make_track_row
from tracker.tracking.result import State

HEADER = "frame,time_s,target,x,y,width,height,confidence,state"
ROW = make_track_row(3, 0.1234567, 1, (10, 20.5, 30.12345, 40), 1, State.TRACKING)


def test_default_csv_has_rounded_values():
    encoder = CsvEncoder()
    assert encoder.header == f"{HEADER}\n"
    assert encoder.encode_rows([ROW]) == "3,0.123457,1,10.0,20.5,30.123,40.0,1.0,tracking\n"


def test_extra_columns_are_formatted_blanked_and_escaped():
    encoder = CsvEncoder(("error", "overlap", "label"), time_format=".2f", float_format=".1f")
    stream = io.StringIO()
    encoder.write_file(stream, [(*ROW, 2.0, math.nan, "=a,b")])
    assert stream.getvalue().splitlines() == [
        f"{HEADER},error,overlap,label",
        '3,0.12,1,10.0,20.5,30.1,40.0,1.0,tracking,2.0,,"\'=a,b"',
    ]


def test_json_lines_has_no_header_and_two_spacings():
    assert JsonLinesEncoder().header == ""
    assert JsonLinesEncoder().encode_rows([ROW]).startswith('{"frame": 3, "time_s": 0.123457, ')
    compact_line = JsonLinesEncoder(("label",), compact=True).encode_rows([(*ROW, "é")])
    assert compact_line.endswith('"state":"tracking","label":"é"}\n')
