"""What a microVM boots from: the guest image, and host folders as disks."""
