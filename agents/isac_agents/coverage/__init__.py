"""VAE-EVT: maps of SNR and outage from buildings and a transmitter."""
