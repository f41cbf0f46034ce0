"""The providers' wire formats, for the gateway and for evals."""
