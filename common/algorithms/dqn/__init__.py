"""DQN's `normalized` recipe: categorical values with batch norm, on rewards of a fixed scale."""
