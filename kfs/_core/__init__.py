"""The other layers pass these frozen values around. Nothing here loads TensorFlow or prints."""
