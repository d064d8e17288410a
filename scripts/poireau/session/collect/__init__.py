"""One look at processes: their ledgers, their RSS and what holds their samples."""
