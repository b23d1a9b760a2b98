"""Splitting Ascend chips: what differs from a layout, and which changes would reach it. The probe makes them."""
