"""The stages of the aspect-sentiment study."""
