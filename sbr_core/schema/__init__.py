"""The base model, shared field types, parsing and error messages."""
