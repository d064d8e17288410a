"""The second ledger format. docs/formats.md describes it."""
