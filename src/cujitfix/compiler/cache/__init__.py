"""Keeps the results of compiles and links, and tells when one no longer holds."""
