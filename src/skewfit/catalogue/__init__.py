"""Named data sets: where they come from, and how they are downloaded."""
