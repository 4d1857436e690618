"""One experiment per dataset."""
