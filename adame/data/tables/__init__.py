"""Tables: from a file to a frame, and from a frame to typed columns."""
