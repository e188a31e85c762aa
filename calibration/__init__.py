"""Tables from raw infrared readings to gaps, and how they are measured."""
