"""Four rows, saved in every way that people and programs save a table."""

import bz2
import gzip
import io
import json
import lzma

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
from hypothesis import settings

COLUMNS = {"y": [1.5, -2.25, 1300.0, 4.0], "x": [1, 2, 3, 4], "g": ["Süd", "a b", "Süd", "a b"]}
FRAME = pd.DataFrame(COLUMNS)
CLEAN = "y,x,g\n1.5,1,Süd\n-2.25,2,a b\n1300,3,Süd\n4,4,a b\n"
HEAD, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = 'y  x g\n 1.5 1 Süd\n-2.25\t2 "a b"\n1300 3 Süd \n4 4 "a b"\n'
quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


ROWS = [list(COLUMNS), *map(list, zip(*COLUMNS.values(), strict=True))]
FORMS = {
    "no last newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": SPACED,
    "commented header": "# " + SPACED,
    "titles over spaces": "My own data, 2024\nprice size place\n" + SPACED,
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "european thousands": EUROPEAN.replace("1300", "1.300,00"),
    "spaced thousands": EUROPEAN.replace("1300", "1\u202f300"),
    "thousands": CLEAN.replace("1300", '"1,300"'),
    "currency": CLEAN.replace("1300", '"$1,300.00"').replace("-2.25", "($2.25)"),
    "sep line": "sep=;\n" + EUROPEAN,
    "titles": "Sales\nExported 2024-01-31, by the shop\n\n" + CLEAN,
    "padded titles": "Sales,,\nYear:,2024,\n,,\n" + CLEAN,
    "comments": f'# a, b, c\n# 5" wide\n{HEAD}\n# one, two, three\n{BODY}# end\n',
    "empty rows": CLEAN.replace("Süd\n", "Süd\n\n,,\n") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "row names": HEAD + "".join(f'\n"{i}",{row}' for i, row in enumerate(BODY.splitlines())),
    "pandas index": FRAME.to_csv(),
    "header case": " Y ,X,G\n" + BODY,
    "units": f"{HEAD}\nkg,(cm),\n{BODY}",
    "full-width digits": CLEAN.replace("1.5", "１．５"),
    "unseen characters": CLEAN.replace("2,a b", "2,a\xa0b").replace("3,Süd", "3,Süd\u200b"),
    "decimal commas and spaces": SPACED.replace(".", ","),
    "long preamble": "# a remark\n" * 300 + CLEAN,
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in [HEAD, "---,--:,---", *BODY.splitlines()]
    ),
    "database shell": f"{HEAD}\n----+---+---\n{BODY}(4 rows)\n".replace(",", " | "),
    "mean and sd": CLEAN + "\nMean,2.5,\nSD,1.3,\n",
    "repeated header": CLEAN.replace("1300", HEAD + "\n1300"),
    "footers": CLEAN + "\nSource: our own shop\n",
    "total": CLEAN + "Total,10,\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),  # the bytes go into a test ID
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "excel": workbook(empty=[], data=[["Sales"], [], *([None, *row] for row in ROWS)]),
    "excel after notes": workbook(notes=[["About this file"], ["It is ours"]], data=ROWS),
    "excel text numbers": workbook(data=[line.split(";") for line in EUROPEAN.splitlines()]),
    "parquet index": FRAME.set_axis(pd.Index([7, 5, 9, 1], name="id")).to_parquet(),
    "records": FRAME.to_dict("records"),
    "parquet": FRAME.to_parquet(),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json lists": json.dumps(COLUMNS | {"N": 4}),
    "json rows": json.dumps(ROWS),
    "json wrapped": json.dumps({"rows": FRAME.to_dict("records")}),
    **{
        f"json {how}": FRAME.to_json(orient=how) for how in ("records", "columns", "split", "index")
    },
    "pandas": FRAME,
    "pandas named index": FRAME.rename_axis("id"),
    "pandas nullable": FRAME.convert_dtypes(),
    "pandas categorical": FRAME.astype({"g": "category"}),
    "polars": pl.DataFrame(COLUMNS),
    "polars categorical": pl.DataFrame(COLUMNS).cast({"g": pl.Categorical}),
    "arrays": {name: np.array(values) for name, values in COLUMNS.items()},
}
