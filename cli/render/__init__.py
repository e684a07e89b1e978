"""Each report as text. A renderer computes nothing that the report does not have."""
