"""Fit and explain a model of one column of your own CSV file."""

import argparse

import pandas as pd

import shapframe as sf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", help="a file with a header line")
parser.add_argument("target", help="the column to predict")
parser.add_argument("--sep", default=",", help="the field separator (default: ,)")
parser.add_argument("--decimal", default=".", help="the decimal mark (default: .)")
parser.add_argument("--encoding", default="utf-8", help="the text encoding (default: utf-8)")
options = parser.parse_args()

try:
    table = pd.read_csv(
        options.csv, sep=options.sep, decimal=options.decimal, encoding=options.encoding
    )
    model = sf.fit(table, options.target)
except (OSError, ValueError) as error:
    raise SystemExit(f"{options.csv}: {error}\nSee --help for other CSV dialects.") from None

# One stray word turns a column of numbers into labels, so show how each was read.
labels = [column.name for column in model.columns if column.kind == "label"]
print(f"{len(table):,} rows. Read as labels, not numbers: {labels}")
print("\nScores on these rows", table.xai.evaluate(model, options.target).to_string(), sep="\n")

effects = table.xai.explain(model).xai.delta_probability()
print("\nMean absolute effect", effects.xai.importance().round(4).to_string(), sep="\n")
print("\nThe first row", effects[0].xai.to_frame(long=True).round(4).to_string(), sep="\n")
