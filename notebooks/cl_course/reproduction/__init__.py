"""Our records beside the papers: their values, our verdicts, their claims and the gaps."""
