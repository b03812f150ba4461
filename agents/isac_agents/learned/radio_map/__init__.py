"""The parts of `quamoe` and `ckm-unet`: what they make of the sensors, and their networks."""
