"""Several subjects of one `vet`, into one folder of records.

`folder` says which records still hold good, `batch` shares out the rest among the cores, and `attempt` makes one.
`judging` uses the cores too.

A subject that ran out of time beside others is vetted again with cores to itself, and the second record counts. If a
run with no subject fails too, the fault is in the set-up, and the vet stops.
"""
