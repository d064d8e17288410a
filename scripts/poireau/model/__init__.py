"""Values: samples, stacks, histories, processes and profiles. No analysis and no I/O."""
