"""Facts to findings. Pure: nothing here opens a file or runs a command."""
