"""The tables of an audit. Nothing here draws or writes."""
