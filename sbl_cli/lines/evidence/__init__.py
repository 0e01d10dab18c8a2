"""What a line is judged by: its price, the noise floor, and the broad components around it."""
