"""Packages the built programs: as an installed tree, a tarball, or OCI images."""
