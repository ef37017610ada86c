"""Saved results and saved explainers. docs/formats.md describes the files.

`results` saves a result: `layout` makes it a plain Dataset, which `netcdf` or `zarr_store` writes.

Saving an explainer is `detaching` it from its model's library, and then writing it as JSON, which
`explainers` and `expression_json` do. To detach a model is to replace its encoder by one of
`encoders`. `copying` makes that one, from `probes` of the original, the values that its
`fitted_steps` store, and the `fitting` of curves and steps.
"""
