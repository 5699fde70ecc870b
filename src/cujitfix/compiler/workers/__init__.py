"""Compiles and links in other processes, and shares precompiled headers between compiles."""
