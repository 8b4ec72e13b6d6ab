"""SAC's `normalized` recipe: categorical critics with batch norm, on rewards of a fixed scale."""
