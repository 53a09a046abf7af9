"""The census of a GPU's memory, taken when an allocation fails."""
