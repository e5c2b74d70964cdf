"""The plumbing around the methods: profiles, cache, results, statistics, plots and the runner."""
