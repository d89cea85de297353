"""A study's config, data locations, site settings and input checks."""
