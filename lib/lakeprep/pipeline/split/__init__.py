"""Stable, stratified splits and their ledger."""
