"""The notebooks and the docs as one web site, built by Sphinx from the files in this folder."""
