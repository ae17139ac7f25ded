"""The tool stage."""
