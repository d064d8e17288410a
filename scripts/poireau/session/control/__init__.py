"""Changes things: attaching, periods and pruning."""
