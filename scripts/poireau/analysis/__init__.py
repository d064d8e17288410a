"""From samples to a profile: estimates, verdicts, findings and blind spots. No I/O."""
