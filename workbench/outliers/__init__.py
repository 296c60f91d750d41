"""Tests for rows that stand apart: far values, totals, and rows that alone move an estimate.

Each gives a rough p-value, which is held to `level`. benchmarks/outliers.py measures the rate of
false alarms.
"""

LEVEL = 0.01
