"""Skills: their files, packages, the library, and what agents learn."""
