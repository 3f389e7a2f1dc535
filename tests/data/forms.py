"""One small recording, saved in each of the untidy forms that must read as the clean one does."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from typing import NamedTuple

import numpy as np
import pandas as pd

ROWS = 240
_random = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "time": np.arange(ROWS) / 40,
        "force": np.round(1200 + 400 * np.sin(np.arange(ROWS) / 9), 1),
        "emg": np.round(_random.normal(size=ROWS), 4),
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, _, BODY = TEXT.partition("\n")
_LINES = TEXT.splitlines()
_MOMENTS = pd.Timestamp("2024-03-30 23:59:57") + pd.to_timedelta(np.arange(ROWS) * 25, "ms")


class Form(NamedTuple):
    content: str | bytes
    name: str = "log.csv"
    options: dict = {}  # noqa: RUF012


def _each_line(change):
    return "".join(change(line) + "\n" for line in _LINES)


def _midway(inserted):
    return "\n".join(_LINES[:100]) + "\n" + inserted + "\n".join(_LINES[100:]) + "\n"


def _timed(**stamps):
    return pd.DataFrame(stamps).join(CLEAN[["force", "emg"]]).to_csv(index=False)


def _written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def _zip(stream):
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", TEXT)


def _epoch(per_second):
    return _timed(time=1_700_000_000 * per_second + np.arange(ROWS) * (per_second // 40))


_EUROPEAN = TEXT.replace(",", ";").replace(".", ",")
_NOTES = ['"two\nlines, 1,2"' if row % 7 == 0 else "ok" for row in range(ROWS)]

FORMS = {
    "semicolons": Form(TEXT.replace(",", ";")),
    "tabs": Form(TEXT.replace(",", "\t"), "log.tsv"),
    "bars": Form(TEXT.replace(",", "|")),
    "runs of spaces": Form(_each_line(lambda x: "".join(c.rjust(12) for c in x.split(",")))),
    "spaces after commas": Form(TEXT.replace(",", ", ")),
    "decimal commas": Form(_EUROPEAN),
    "decimal commas among spaces": Form(_EUROPEAN.replace(";", " ")),
    "decimal commas in quotes": Form(re.sub(r"[^;\n]+", r'"\g<0>"', _EUROPEAN).replace(";", ",")),
    "grouped thousands": Form(re.sub(r",1(\d{3}\.\d),", r',"1,\1",', TEXT)),
    "grouped by points": Form(re.sub(r";1(\d{3},\d);", r";1.\1;", _EUROPEAN)),
    "quotes": Form(re.sub(r"[^,\n]+", r'"\g<0>"', TEXT)),
    "quoted newlines": Form(
        HEADER + ",note\n" + "".join(f"{x},{n}\n" for x, n in zip(_LINES[1:], _NOTES, strict=True))
    ),
    "Excel's CSV UTF-8": Form("\ufeff" + TEXT.replace("\n", "\r\n")),
    "Excel's Unicode text": Form(
        TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "log.txt",
        {"encoding": "utf-16"},
    ),
    "sep line": Form("sep=;\n" + _EUROPEAN),
    "cp1252": Form(f"Température µ\n{TEXT}".encode("cp1252"), options={"encoding": "cp1252"}),
    "carriage returns": Form(TEXT.replace("\n", "\r")),
    "doubled line ends": Form(TEXT.replace("\n", "\r\r\n")),
    "no last line end": Form(TEXT.rstrip()),
    "NULs at the end": Form(TEXT + "\0" * 512),
    "gzip": Form(gzip.compress(TEXT.encode()), "log.csv.gz"),
    "bzip2": Form(bz2.compress(TEXT.encode()), "log.csv.bz2"),
    "xz": Form(lzma.compress(TEXT.encode()), "LOG.CSV.XZ"),
    "zip": Form(_written(_zip), "log.zip"),
    "titles": Form("Grip test 4\nSubject,12\nRate,40,Hz\n\n" + TEXT),
    "titles as wide as the rows": Form("Rig,Left,Trial\n" + TEXT),
    "comments": Form('# made by "rig", v2\n% 1,2,3\n' + _midway("// paused\n") + "# end\n"),
    "header in a comment": Form("# made by rig\n# " + TEXT),
    "units": Form(f"{HEADER}\ns,N,mV\n{BODY}"),
    "units in brackets": Form(f"{HEADER}\n[s],[N],[-]\n{BODY}"),
    "units of no known kind": Form(f"{HEADER}\nticks,stone,whatsits\n{BODY}"),
    "dashes for units": Form(f"{HEADER}\n-,-,-\n{BODY}"),
    "no header": Form(BODY, options={"time": "1"}),
    "empty rows": Form("\n\n" + _midway("\n,,\n  \n") + ",,\n,,\n\n"),
    "empty columns": Form(_each_line(lambda line: "," + line.replace(",", ",,"))),
    "trailing separators": Form(TEXT.replace("\n", ",,\n")),
    "trailing separators on rows alone": Form(HEADER + "\n" + BODY.replace("\n", ",\n")),
    "repeated header": Form(_midway(HEADER + "\n")),
    "repeated titles": Form(
        _midway(f"{HEADER}\n").replace(HEADER, f"\ufeffRig\n{HEADER}\ns,N,mV")
    ),
    "last line cut short": Form(TEXT + "6.0,12"),
    "totals": Form(TEXT + "Total,5.5,6.5\n"),
    "case and spaces in names": Form(" Time , FORCE,Emg \n" + BODY),
    "pandas' index": Form(CLEAN.to_csv()),
    "a counter and a text column": Form(CLEAN.assign(n=range(ROWS), who="me").to_csv(index=False)),
    "epoch seconds": Form(_timed(time=1_700_000_000 + CLEAN.time)),
    "epoch milliseconds": Form(_epoch(10**3)),
    "epoch microseconds": Form(_epoch(10**6)),
    "epoch nanoseconds": Form(_epoch(10**9)),
    "a unit in the name": Form(_timed(time_ms=np.arange(ROWS) * 25)),
    "a unit below the name": Form(_timed(time=np.arange(ROWS) * 25).replace("emg", "emg\nms,N,V")),
    "a unit given": Form(_timed(time=np.arange(ROWS) * 25), options={"time_unit": "ms"}),
    "ISO 8601": Form(_timed(when=[moment.isoformat() + "Z" for moment in _MOMENTS])),
    "ISO 8601 as the offset changes": Form(
        _timed(when=(_MOMENTS + pd.Timedelta("1h")).tz_localize("UTC").tz_convert("Europe/Berlin"))
    ),
    "day first": Form(_timed(when=_MOMENTS.strftime("%d/%m/%Y %H:%M:%S.%f"))),
    "month first": Form(_timed(when=_MOMENTS.strftime("%m/%d/%y %I:%M:%S.%f %p"))),
    "date and time apart": Form(
        _timed(Date=_MOMENTS.strftime("%d.%m.%Y"), Time=_MOMENTS.strftime("%H:%M:%S.%f"))
    ),
    "times of day past midnight": Form(_timed(time=_MOMENTS.strftime("%H:%M:%S.%f"))),
    "JSON Lines": Form(CLEAN.to_json(orient="records", lines=True), "log.jsonl"),
    "a JSON array with an object on each line": Form(
        CLEAN.to_json(orient="records").replace("},", "},\n  ").replace("[", "[\n  "), "log.json"
    ),
    "Parquet": Form(_written(CLEAN.to_parquet), "log.parquet"),
    "Parquet indexed by date": Form(
        _written(CLEAN[["force", "emg"]].set_axis(_MOMENTS.tz_localize("UTC")).to_parquet), "a.pq"
    ),
    "Excel": Form(_written(lambda to: CLEAN.to_excel(to, startrow=2, startcol=1)), "log.xlsx"),
    "NumPy": Form(_written(lambda to: np.save(to, CLEAN.to_numpy())), "log.npy", {"time": "1"}),
    "NumPy records": Form(_written(lambda to: np.save(to, CLEAN.to_records())), "log.npy"),
    "NumPy archive": Form(_written(lambda to: np.savez(to, **CLEAN)), "log.npz"),
}  # fmt: skip
