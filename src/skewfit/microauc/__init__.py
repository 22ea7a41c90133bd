"""Micro-AUC maximisation for multi-label data.

Section and equation numbers in this package are those of "Matrix-wise Class Imbalance Matters: On
the Generalization of Micro-AUC in Multi-label Learning".
"""

LOSSES = ("pairwise", "univariate", "reweighted")
BASES = ("logistic", "hinge")
