"""One experiment, from its config to its results. `run.run_experiment` is the way in."""
