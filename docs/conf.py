from sphinx_astropy.conf.v2 import *  # noqa: F403

from trailmask import __version__

project = "trailmask"
author = "The trailmask developers"
copyright = f"2027, {author}"
version = release = __version__

extensions += ["myst_parser", "matplotlib.sphinxext.plot_directive"]  # noqa: F405
intersphinx_mapping = {}  # the docs build offline
html_title = project
html_theme_options = {}
plot_formats = ["png"]
plot_html_show_formats = plot_html_show_source_link = False
