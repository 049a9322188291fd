"""Video containers and animations."""
