"""`purrcat sensor check`: judges a sensor from its source and from a recorded run."""
