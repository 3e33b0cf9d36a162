"""Balances the classes of the training rows."""
