"""The back ends that run kernels, programs and circuits, and the choice between them."""
