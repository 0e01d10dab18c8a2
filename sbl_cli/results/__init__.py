"""What an estimate returns, and its forms: the result file, JSON, CSV and the table."""
