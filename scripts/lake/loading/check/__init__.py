"""Turns text into typed values, or says why a value cannot be read exactly."""
