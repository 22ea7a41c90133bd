"""Aspect-term sentiment, by subproblem SVMs (Section 3.2 of the SVM paper)."""
