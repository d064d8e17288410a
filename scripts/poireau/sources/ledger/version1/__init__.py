"""The first ledger format. docs/formats.md describes it."""
