"""Features from frozen, pretrained networks, for what landmarks miss."""
