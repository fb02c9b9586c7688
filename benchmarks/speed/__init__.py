"""The parts of `benchmarks/latency.py`.

`preparing` and `measuring` run in the main process, which imports neither PyTorch nor TVM. Each
export, build and contender has a process of its own, from `workers`. `verdicts`, `tables` and
`plot` need only the JSON.
"""
