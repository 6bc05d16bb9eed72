"""Detection on plain arrays. Nothing here knows of files, astropy containers or the command line."""
