"""A lake that a team shares on PostgreSQL: members, their permissions and their sandboxes."""
