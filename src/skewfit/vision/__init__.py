"""Multi-label images (Section 7.2 of the Micro-AUC paper)."""
