"""Finds and fixes code that lets one slow service stall a chain of them."""
