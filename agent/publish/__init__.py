"""What should be on a Node or in a features file, and how that differs from what is there."""
