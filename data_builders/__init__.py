"""One builder per dataset: file names, splits and class names."""
