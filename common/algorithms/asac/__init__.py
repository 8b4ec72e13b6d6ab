"""A form of SAC whose critics have no entropy term, and mark down the policy's own actions."""
