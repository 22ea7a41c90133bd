"""The stages of the image study."""
