"""The checks behind the exercises, with their solutions and the likely mistakes."""
