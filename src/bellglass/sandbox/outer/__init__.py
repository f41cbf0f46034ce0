"""The namespaces around every sandbox, of whichever kind: they leave it no way out but the gateway."""
