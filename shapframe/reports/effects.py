"""TRANSITION"""

from shapframe.reports.report import effects as effects
