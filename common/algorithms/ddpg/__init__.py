"""Deep deterministic policy gradient (Lillicrap et al., 2016): an actor that climbs one critic."""
