"""Events, the heap that they add up to, and the profile that sums it up. No I/O."""
