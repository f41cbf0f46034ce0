"""Several subjects of one `vet`, into one folder of records.

`folder` says which records still hold good, `batch` shares out the rest among the cores, and `attempt` makes one.
`judging` uses the cores too.
"""
