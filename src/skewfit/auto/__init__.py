"""From a user's file to a model, a score and predictions, with no choice left to make."""
