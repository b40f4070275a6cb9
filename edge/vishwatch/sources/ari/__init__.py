"""`ari://`: calls on an Asterisk PBX, through its REST interface."""
