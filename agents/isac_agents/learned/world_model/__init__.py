"""The networks of WM4ISAC: vision, memory and the heads that score beams."""
