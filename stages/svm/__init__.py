"""The stages of the context-aware SVM study."""
