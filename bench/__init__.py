"""The benchmark: `scripts/bench`, or `python -m bench` where the peers are already installed.

A *scenario* (in `scenarios/`) gives the same work to each *contender* (in `contenders/`) in turn, for several
rounds, and fills a *sheet* with figures and targets. `python -m bench --list` gives each one's method.
"""
