"""The conformal methods, on arrays. Nothing here knows of settings, files, databases or flows.

A few words have one meaning throughout:

date        A moment at which offsets may change, or its position in `History.dates`.
level       One of the target coverages, or its position among them.
residual    The outcome less the prediction.
unit        What a row's residual is divided by: see `trueband.artifact.rule.unit`.
score       A conformity score: how far an outcome fell beyond its anchor, in units.
offset      How many units a bound lies beyond its anchor.
group       A Mondrian category: a symbol, regime or class. Group 0 is the pool of all rows.
tail, side  A band has two tails. Its offsets are ranked on two sides, or on one for both tails.
"""
