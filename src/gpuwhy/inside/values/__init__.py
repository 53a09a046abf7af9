"""For `prove`: finds the index that is out of range, and where the NaN that ends a job began."""

INDICES, NUMBERS = "index", "numeric"  # the words of GPUWHY_CHECK, and the kinds of file that they give
