"""Variational policy gradient and its opponent models."""
