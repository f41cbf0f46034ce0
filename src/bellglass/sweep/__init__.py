"""Many runs, here or on a cluster, in a folder that survives any interruption."""
