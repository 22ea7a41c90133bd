"""The stages of the Micro-AUC study."""
