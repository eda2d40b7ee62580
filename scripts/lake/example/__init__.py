"""The jaffle shop: generated data and the demo. No other Python code knows about jaffles."""
