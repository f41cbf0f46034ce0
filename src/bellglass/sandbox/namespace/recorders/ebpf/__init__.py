"""Recording with eBPF, where privilege allows."""
