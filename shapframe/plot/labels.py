"""TRANSITION: use plot.wording."""

from shapframe.plot.wording import level_names as level_names
from shapframe.plot.wording import number as number
from shapframe.plot.wording import row_name as row_name
from shapframe.plot.wording import value_name as value_name
