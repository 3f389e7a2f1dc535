"""Files laid out as real loggers and programs save them. The values are our own."""

import math

import pytest

from tests.data.logs import read_all

A = [round(5 * math.sin(row + 1), 2) for row in range(30)]
_LABVIEW = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nDecimal_Separator\t.\nDate\t2024/02/19\n"
    "Time\t09:51:39.197\n***End_of_Header***\t\n\t\nChannels\t1\t\nSamples\t30\t\n"
    "Y_Unit_Label\tVolts\t\nX0\t0.0E+0\t\nDelta_X\t0.01\t\n***End_of_Header***\t\t\n"
    "X_Value\ta\tComment\n"
)
_CAMPBELL = (
    '"TOA5","station","CR1000","1","Std.32","CPU:rig.CR1"\n"TIMESTAMP","RECORD","a"\n'
    '"TS","RN","Deg C"\n"","","Avg"\n'
)

# What stands above the rows; row i, with the signal's value a; the signal's name; the rate.
EXPORTS = {
    "Arduino, after a boot": ("rst:0x1 (ON),boot:0x13\nready!\nmillis,a\n", "{i}0,{a}", "a", 100),
    "Arduino, opened in mid-line": ("7\n", "{i},{a}", "2", None),
    "Arduino's monitor": ("", "14:03:22.{i:02}0 -> {a}", "2", 100),
    "Arduino's monitor, named": ("14:03:21.500 -> n,a\n", "14:03:22.{i:02}0 -> {i},{a}", "a", 100),
    "LabVIEW": (_LABVIEW, "0.{i:02}\t{a}", "a", 100),
    "rostopic": (
        "%time,field.header.seq,field.header.stamp,field.header.frame_id,field.a\n",
        "1700000000{i:02}3456789,{i},1700000000{i:02}0000000,imu,{a}", "field.a", 100,
    ),
    "PlotJuggler": ("__time,/imu/a\n", "1700000000.{i:02},{a}", "/imu/a", 100),
    "EuRoC": ("#timestamp [ns],a [m s^-2]\n", "1400000000{i:02}8555392,{a}", "a [m s^-2]", 100),
    "numpy.savetxt": ("# file: 'x.bag'\n# t a\n", "{i}e-2 {a}", "a", 100),
    "phyphox": ('"Time (s)","a (m/s^2)"\n', "{i}.0E-2,{a:.9E}", "a (m/s^2)", 100),
    "Sensor Logger": ("time,seconds_elapsed,a\n", "1700000000{i:02}3456800,0.{i:02},{a}", "a", 100),
    "Physics Toolbox": ("time,a,\n", "10:22:33:{i:02}0,{a},", "a", 100),
    "SensorLog": (
        "loggingTime(txt),loggingSample(N),a\n",
        "2024-05-01 10:11:12.{i:02}0 +0200,{i},{a}", "a", 100,
    ),
    "OpenBCI": (
        "%Raw Data\n%Sample Rate = 100 Hz\nSample Index, a, Timestamp, Timestamp (Formatted)\n",
        "{i}.0, {a}, 1600000000.{i:02}, 2020-09-13 12:26:40.{i:02}0", "a", 100,
    ),
    "Campbell": (_CAMPBELL, '"2024-01-01 00:00:{i:02}",{i},{a}', "a", 1),
    "HOBO": (
        '"Plot Title: 12"\n"#","Date Time, GMT-05:00","a, °F","Coupler"\n',
        "{i},07/15/24 01:00:{i:02} PM,{a},", "a, °F", 1,
    ),
    "OpenSim": ("walk\nnRows=30\nendheader\ntime\ta\n", "   0.{i:02}000\t   {a}", "a", 100),
    "R's write.table": ('"who" "a"\n', '"{n}" "me" {a}', "a", None),
    "a stamp with a space among spaces": ("timestamp a\n", "2024-01-01 00:00:{i:02} {a}", "a", 1),
    "units in names among spaces": ("Time (s) a (N)\n", "{i} {a}", "a (N)", 1),
    "a zone's name": ("time,a\n", "2024-01-01 10:00:{i:02} CET,{a}", "a", 1),
    "compact ISO 8601": ("time,a\n", "20240101T1000{i:02}Z,{a}", "a", 1),
    "a month's name": ("time;a\n", "5 Mar 2024 10:00:{i:02};{a}", "a", 1),
    "pandas, filtered": (",a\n", "{i}{i},{a}", "a", None),
    "pandas, from an array": (",0\n", "{i},{a}", "0", None),
    "pandas, indexed by duration": (",a\n", "0 days 00:00:{i:02},{a}", "a", 1),
    "pandas, with two rows of names": (",imu\n,a\n", "{i},{a}", "a", None),
    "numbers in a text column": ("note,a\n", "trial {i} of 30 at 10.5,{a}", "a", None),
    "the same among tabs": ("note\ta\n", "trial {i} of 30\t{a}", "a", None),
    "units under plain names": ("step,a\nin,lbf\n", "{i},{a}", "a", None),
    "a date for a title": ("2024-03-01 10:00\nt a\n", "{i} {a}", "a", 1),
    "a Markdown table": ("| t | a |\n|---|---|\n", "| {i} | {a} |", "a", 1),
}  # fmt: skip


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_is_read_as_it_stands(saved, export):
    above, row, signal, rate = EXPORTS[export]
    rows = "".join(row.format(i=i, n=i + 1, a=a) + "\r\n" for i, a in enumerate(A))
    _, schema, values, *_ = read_all(saved(above + rows))
    assert (values[signal].tolist(), schema.signals, schema.rate) == (A, (signal,), rate)


def test_nanoseconds_that_start_again_each_second_are_not_the_time(saved):
    rows = "".join(f"{i // 20},{i % 20 * 50_000_000},{A[i % 30]}\n" for i in range(100))
    assert read_all(saved("sec,nanosec,a\n" + rows)).schema.time is None
