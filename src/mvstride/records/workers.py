from mvstride.processes import Workers

__all__ = ["Workers"]
