"""`mvstride clean`: finding the results that nothing needs. Whatever is in doubt is kept."""
