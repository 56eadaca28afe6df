"""Each kind of input as rows, and predictions back in its shape."""
