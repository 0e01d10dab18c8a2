"""From a finished search to the rows of the table."""
