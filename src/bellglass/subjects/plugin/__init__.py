"""Plugins, extensions, bundles and marketplaces: folders whose manifest gives an agent several things to load."""
