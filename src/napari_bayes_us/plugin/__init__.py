"""The napari side: readers, writer, samples and widgets."""
