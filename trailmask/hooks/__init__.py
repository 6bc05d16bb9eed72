"""Stand-ins for ccdproc and photutils functions. Importing them patches nothing."""
