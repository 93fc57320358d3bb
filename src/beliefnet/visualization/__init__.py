"""Graph layout, SVG rendering and notebook views."""
