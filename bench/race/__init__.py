"""Times fragflow beside other libraries, and publishes the results. `bench/run` starts it."""
