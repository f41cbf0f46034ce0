"""Many runs, resumable, on one machine or on Dask.

A sweep file (`matrix`) becomes `jobs`, each named by a hash (`identity`). `sweep` gives those that the `ledger` lacks,
or that have lost their `freshness`, to a `worker` or a `cluster`. `results` writes the tables of its `folder`.
`vetting` is the `vet` command, whose `batch` of several subjects has the same identity, ledger and worker.
"""
