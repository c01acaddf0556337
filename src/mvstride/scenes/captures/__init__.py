"""What the importers of real photographs share: lenses, the choice of frames, and annotated meshes."""
