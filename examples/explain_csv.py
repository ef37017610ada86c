"""Fit and explain a model of one column of your own CSV file."""

import argparse
from pathlib import Path

import shapframe as sf
from shapframe.cli.cells import misreading
from shapframe.cli.reading import find, read_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", help="a file with a header line")
parser.add_argument("target", help="the column to predict")
parser.add_argument("--sep", help="the field separator (default: detected)")
parser.add_argument("--decimal", default=".", help="the decimal mark (default: .)")
parser.add_argument("--encoding", default="utf-8", help="the text encoding (default: utf-8)")
options = parser.parse_args()

try:
    table = read_table(
        Path(options.csv), sep=options.sep, decimal=options.decimal, encoding=options.encoding
    )
    target = find(options.target, table.columns)
    model = sf.fit(table, target)
except (ImportError, OSError, ValueError) as error:
    raise SystemExit(f"{options.csv}: {error}\nSee --help for other CSV dialects.") from None

# One stray word turns a column of numbers into labels, so show how each was read.
labels = [column.name for column in model.columns if column.kind == "label"]
print(f"{len(table):,} rows. Read as labels, not numbers: {labels}")
for fault in filter(None, (misreading(table[name]) for name in labels)):
    print(fault)
print("\nScores on these rows", table.xai.evaluate(model, target).to_string(), sep="\n")

effects = table.xai.explain(model).xai.delta_probability()
print("\nMean absolute effect", effects.xai.importance().round(4).to_string(), sep="\n")
print("\nThe first row", effects[0].xai.to_frame(long=True).round(4).to_string(), sep="\n")
