"""Commands about people: who is in, on which team, and under which identities."""
