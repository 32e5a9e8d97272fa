"""What only our notebooks use: their profiles, verdicts, exercises, explorer and book."""
