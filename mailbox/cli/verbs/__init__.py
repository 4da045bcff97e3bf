"""The verbs, grouped by what they act on."""
