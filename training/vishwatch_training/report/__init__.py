"""Result tables, rendered for the terminal, CSV and HTML."""
