"""From a command's flags to an experiment: the layers of settings, the defaults and a resume."""
