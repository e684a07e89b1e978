"""Each operation is one call: ports in, a typed report out."""
