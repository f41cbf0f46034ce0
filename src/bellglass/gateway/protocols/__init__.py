"""Speaking DNS, HTTP and whatever else the subject speaks."""
