"""What decided each stored result. Reuse, resuming and comparison all go through `Provenance`."""

from mvstride.provenance.digests import FolderDigests, digest, file_digest
from mvstride.provenance.record import EngineChoice, Provenance, listed

__all__ = ["EngineChoice", "FolderDigests", "Provenance", "digest", "file_digest", "listed"]
