"""The eBPF recorder's output as events. The ptrace recorder writes the same records."""
