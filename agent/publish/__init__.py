"""Gets the labels to where they are read: the Node, or a Node Feature Discovery file."""
