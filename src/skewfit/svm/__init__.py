"""Context-aware SVMs (Wen et al., KDD 2021): cluster the rows, and tune an SVM for each cluster.

A cluster is called a subproblem. Start reading at estimator.py, and then fitting.py.
"""
