"""What runs a microVM: one driver for each hypervisor, and the jail that they share."""
