"""Image quality metrics, and the protocol that scores any image-to-image callable."""
