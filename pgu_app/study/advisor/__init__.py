"""Which concepts to retain: ranking them, measuring sets and proposing a study."""
