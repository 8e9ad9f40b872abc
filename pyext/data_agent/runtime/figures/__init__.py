"""Checks that each figure in an answer comes from the conversation.

`reading` finds the figures in a text, `results` the numbers in a tool's result, and `arithmetic` what can be computed
from those. `percentages` tells fractions from percentages, and `support` compares them all.
"""
