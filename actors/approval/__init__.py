"""The approval stage."""
