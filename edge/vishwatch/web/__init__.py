"""The web page: its server, login, API and static files."""
